/* An entry is one file, named for its key's hash: the identity, the source, the binary, and a hash
 * of all three. It is written under another name and then renamed, so that no reader sees a part.
 * The time of its last modification is that of its last use. */
#include "gpu/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/md.h"
#include "common/os.h"

#define ENTRY_NAME "%016" PRIx64 ".convoy"
/* Entries, and what a killed writer left behind. Other files in the folder are never touched. */
#define OUR_FILES "+([0-9a-f]).convoy?(.+([[:alnum:]]))"

enum { DEFAULT_BYTES = 256 << 20, MAX_ENTRY_BYTES = 64 << 20, NAME_BYTES = 32 };

static pthread_mutex_t settings_lock = PTHREAD_MUTEX_INITIALIZER;
static cvy_disk_cache_t settings;
static bool folder_is_set;

cvy_status_t cvy_set_cache_dir(const char *folder, uint64_t max_bytes)
{
    EXPECT(!folder || strlen(folder) < PATH_MAX, "folder has %zu characters, expected under %d",
           strlen(folder), PATH_MAX);
    pthread_mutex_lock(&settings_lock);
    snprintf(settings.folder, sizeof settings.folder, "%s", folder ? folder : "");
    settings.max_bytes = max_bytes;
    folder_is_set = folder != nullptr;
    pthread_mutex_unlock(&settings_lock);
    return CVY_SUCCESS;
}

static void set_folder(cvy_disk_cache_t *cache, const char *start, const char *end)
{
    if (snprintf(cache->folder, PATH_MAX, "%s%s", start, end) >= PATH_MAX)
        cache->folder[0] = 0;
}

void cvy_disk_cache_open(cvy_disk_cache_t *cache, bool by_default)
{
    const char *chosen = cvy_os_getenv("CONVOY_CACHE_DIR");
    const char *caches = cvy_os_getenv("XDG_CACHE_HOME");
    const char *home = cvy_os_getenv("HOME");

    pthread_mutex_lock(&settings_lock);
    *cache = settings;
    const bool is_set = folder_is_set;
    pthread_mutex_unlock(&settings_lock);

    if (!cache->max_bytes)
        cache->max_bytes = DEFAULT_BYTES;
    if (is_set)
        return;
    if (chosen)
        set_folder(cache, chosen, "");
    else if (by_default && caches && caches[0] == '/')
        set_folder(cache, caches, "/convoy");
    else if (by_default && home && home[0] == '/')
        set_folder(cache, home, "/.cache/convoy");
}

/* FNV-1a. The key is stored whole, so a collision costs a compile and no more. */
static uint64_t hash(uint64_t state, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        state = (state ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return state;
}

typedef struct {
    const cvy_text_t *identity, *source;
    size_t key_bytes;
    uint64_t key_hash;
    char path[PATH_MAX + NAME_BYTES];
} entry_t;

static entry_t entry_for(const cvy_disk_cache_t *cache, const cvy_text_t *identity,
                         const cvy_text_t *source)
{
    /* With their closing zeros, so that no key is the start of another. */
    entry_t entry = {identity, source, identity->length + source->length + 2,
                     UINT64_C(0xcbf29ce484222325), ""};

    entry.key_hash = hash(entry.key_hash, identity->data, identity->length + 1);
    entry.key_hash = hash(entry.key_hash, source->data, source->length + 1);
    snprintf(entry.path, sizeof entry.path, "%s/" ENTRY_NAME, cache->folder, entry.key_hash);
    return entry;
}

/* An entry is code that we run, so only the user and root may have written it. */
static bool is_trusted(const struct stat *status)
{
    return S_ISREG(status->st_mode) && (status->st_uid == geteuid() || status->st_uid == 0) &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool read_entry(int file, const entry_t *entry, cvy_gpu_binary_t *binary)
{
    const size_t identity_bytes = entry->identity->length + 1;
    struct stat status;
    uint64_t checksum = 0;

    if (fstat(file, &status) != 0 || !is_trusted(&status) || status.st_size > MAX_ENTRY_BYTES ||
        (size_t)status.st_size <= entry->key_bytes + sizeof checksum)
        return false;
    const size_t bytes = (size_t)status.st_size - entry->key_bytes - sizeof checksum;
    char *key = cvy_alloc(entry->key_bytes);
    char *data = cvy_alloc(bytes);
    const struct iovec parts[] = {
        {key, entry->key_bytes}, {data, bytes}, {&checksum, sizeof checksum}};
    const bool sound =
        key && data && readv(file, parts, COUNT_OF(parts)) == status.st_size &&
        memcmp(key, entry->identity->data, identity_bytes) == 0 &&
        memcmp(key + identity_bytes, entry->source->data, entry->source->length + 1) == 0 &&
        hash(entry->key_hash, data, bytes) == checksum;

    cvy_free(key);
    if (sound)
        *binary = (cvy_gpu_binary_t){data, bytes};
    else
        cvy_free(data);
    return sound;
}

bool cvy_disk_cache_find(const cvy_disk_cache_t *cache, const cvy_text_t *identity,
                         const cvy_text_t *source, cvy_gpu_binary_t *binary)
{
    if (!cache->folder[0])
        return false;
    const entry_t entry = entry_for(cache, identity, source);
    const int file = open(entry.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file < 0)
        return false;
    const bool found = read_entry(file, &entry, binary);

    if (found)
        futimens(file, nullptr);
    close(file);
    return found;
}

static void make_folders(const char *folder)
{
    char path[PATH_MAX];

    for (const char *end = folder; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(path, sizeof path, "%.*s", (int)(end - folder), folder);
        mkdir(path, S_IRWXU);
    }
}

typedef struct {
    char name[NAME_BYTES];
    uint64_t bytes;
    double used;
} listed_t;

static int latest_first(const void *a, const void *b)
{
    const double difference = ((const listed_t *)b)->used - ((const listed_t *)a)->used;

    return (difference > 0) - (difference < 0);
}

/* NOLINTBEGIN(clang-analyzer-unix.StdCLibraryFunctions): dirfd succeeds on an open folder */

/* Fills up to `capacity` of `files`, or with null only counts. */
static size_t list_files(DIR *folder, listed_t *files, size_t capacity)
{
    size_t count = 0;
    struct stat status;

    rewinddir(folder);
    for (const struct dirent *item; count < capacity && (item = readdir(folder));) {
        if (strlen(item->d_name) >= NAME_BYTES ||
            fnmatch(OUR_FILES, item->d_name, FNM_EXTMATCH) != 0)
            continue;
        if (files && fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            snprintf(files[count].name, NAME_BYTES, "%.*s", NAME_BYTES - 1, item->d_name);
            files[count].bytes = (uint64_t)status.st_size;
            files[count].used =
                (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec * 1e-9;
        }
        count++;
    }
    return count;
}

/* Deletes the entries that were used longest ago, until the rest take at most `max_bytes`. */
static void trim(const char *path, uint64_t max_bytes)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    const size_t capacity = list_files(folder, nullptr, SIZE_MAX);
    listed_t *files = cvy_alloc(capacity * sizeof *files);
    const size_t count = files ? list_files(folder, files, capacity) : 0;
    uint64_t total = 0;

    if (count)
        qsort(files, count, sizeof *files, latest_first);
    for (size_t i = 0; i < count; i++) {
        total += files[i].bytes;
        if (total > max_bytes)
            unlinkat(dirfd(folder), files[i].name, 0);
    }
    cvy_free(files);
    closedir(folder);
}

/* NOLINTEND(clang-analyzer-unix.StdCLibraryFunctions) */

void cvy_disk_cache_store(const cvy_disk_cache_t *cache, const cvy_text_t *identity,
                          const cvy_text_t *source, const cvy_gpu_binary_t *binary)
{
    const entry_t entry = entry_for(cache, identity, source);
    uint64_t checksum = hash(entry.key_hash, binary->data, binary->bytes);
    const size_t bytes = entry.key_bytes + binary->bytes + sizeof checksum;
    const struct iovec parts[] = {{identity->data, identity->length + 1},
                                  {source->data, source->length + 1},
                                  {binary->data, binary->bytes},
                                  {&checksum, sizeof checksum}};
    char draft[sizeof entry.path + sizeof ".XXXXXX"];

    if (!cache->folder[0] || bytes > cache->max_bytes || bytes > MAX_ENTRY_BYTES)
        return;
    make_folders(cache->folder);
    snprintf(draft, sizeof draft, "%s.XXXXXX", entry.path);
    const int file = mkostemp(draft, O_CLOEXEC);

    if (file < 0)
        return;
    const bool written = writev(file, parts, COUNT_OF(parts)) == (ssize_t)bytes;

    if (close(file) != 0 || !written || rename(draft, entry.path) != 0)
        unlink(draft);
    trim(cache->folder, cache->max_bytes);
}
