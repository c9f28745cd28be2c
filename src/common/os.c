#include "common/os.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

const char *cvy_os_getenv(const char *name)
{
    return secure_getenv(name);
}

double cvy_os_milliseconds(void)
{
    struct timespec now = {};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

void cvy_os_processor_name(char *name, size_t size)
{
    static const char key[] = "model name\t: ";
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];

    (void)snprintf(name, size, "CPU");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *value = line + strlen(key);

            (void)snprintf(name, size, "%.*s", (int)strcspn(value, "\n"), value);
            break;
        }
    }
    (void)fclose(file);
}

uint64_t cvy_os_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

bool cvy_os_has_neon_dot(void)
{
#ifdef HWCAP_ASIMDDP
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

static bool forked;

static void note_fork(void)
{
    forked = true;
}

/* Linux marks a process from its fork to its exec, in the seventh field after its name. */
static bool was_forked_before_loading(void)
{
    enum { PF_FORKNOEXEC = 0x40 };
    FILE *file = fopen("/proc/self/stat", "re");
    char line[256] = "";

    if (!file)
        return false;
    (void)!fread(line, 1, sizeof line - 1, file);
    (void)fclose(file);

    const char *field = strrchr(line, ')');

    for (int i = 0; i < 7 && field; i++)
        field = strchr(field + 1, ' ');
    return field && strtoul(field, nullptr, 10) & PF_FORKNOEXEC;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    forked = was_forked_before_loading();
    pthread_atfork(nullptr, nullptr, note_fork);
}

bool cvy_os_is_forked(void)
{
    return forked;
}
