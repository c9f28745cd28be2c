/* A host that is linked neither to the library nor to OpenMP, and loads them as it runs. It
 * does without Check, which would fork first. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "convoy.h"

enum { CHANNELS = 64, SIZE = 32, ELEMENTS = CHANNELS * SIZE * SIZE };

#define CALL(name, ...) ((typeof(&(name)))dlsym(library, #name))(__VA_ARGS__)
#define MUST(name, ...) expect(CALL(name, __VA_ARGS__) == CVY_SUCCESS, #name)

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s failed\n", what);
        exit(EXIT_FAILURE);
    }
}

static void load_convolve_and_unload(cvy_engine_desc_t desc)
{
    static float ones[ELEMENTS];
    void *library = dlopen(LIBRARY, RTLD_NOW);

    expect(library != nullptr, "dlopen");

    const cvy_md_t image =
        CALL(cvy_md, CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, CHANNELS, SIZE, SIZE));
    const cvy_conv_desc_t conv = {
        .src = image,
        .weights = CALL(cvy_md, CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(CHANNELS, CHANNELS, 1, 1)),
        .dst = image};
    cvy_args_t args = {.src.md = image, .weights.md = conv.weights, .dst.md = image};
    cvy_engine_t *engine = nullptr;
    cvy_stream_t *stream = nullptr;
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *primitive = nullptr;
    float last = 0;

    for (int i = 0; i < ELEMENTS; i++)
        ones[i] = 1;
    MUST(cvy_engine_create, &engine, &desc);
    MUST(cvy_stream_create, &stream, engine);
    MUST(cvy_buffer_create, &args.src.handle, engine, sizeof ones);
    MUST(cvy_buffer_create, &args.dst.handle, engine, sizeof ones);
    MUST(cvy_buffer_write, stream, args.src.handle, 0, ones, sizeof ones);
    args.weights.handle = args.src.handle;
    MUST(cvy_pd_create, &pd, engine, &conv, nullptr);
    MUST(cvy_primitive_create, &primitive, pd);
    MUST(cvy_primitive_execute, primitive, stream, &args);
    MUST(cvy_buffer_read, stream, args.dst.handle, sizeof ones - sizeof last, &last, sizeof last);
    expect(last == CHANNELS, "the sum");
    CALL(cvy_primitive_destroy, primitive);
    CALL(cvy_pd_destroy, pd);
    CALL(cvy_buffer_destroy, engine, args.src.handle);
    CALL(cvy_buffer_destroy, engine, args.dst.handle);
    CALL(cvy_stream_destroy, stream);
    CALL(cvy_engine_destroy, engine);
    expect(dlclose(library) == 0, "dlclose");
}

static void use_twice(void)
{
    for (int i = 0; i < 2; i++) {
        load_convolve_and_unload((cvy_engine_desc_t){.threads = 2});
        usleep(20000); /* in which an idle thread would run into unmapped code */
    }
}

static void do_nothing(void *)
{
}

/* The child inherits OpenMP's record of threads that it does not have. */
static void use_in_the_child_of_an_openmp_host(void)
{
    void *openmp = dlopen("libgomp.so.1", RTLD_NOW);
    int status = -1;

    expect(openmp != nullptr, "loading OpenMP");
    ((void (*)(void (*)(void *), void *, unsigned, unsigned))dlsym(openmp, "GOMP_parallel"))(
        do_nothing, nullptr, 2, 0);

    const pid_t child = fork();

    if (child == 0) {
        alarm(30);
        use_twice();
        exit(EXIT_SUCCESS);
    }
    expect(waitpid(child, &status, 0) == child && status == 0, "the child");
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "fork") == 0) {
        use_in_the_child_of_an_openmp_host();
    } else {
        use_twice();
        load_convolve_and_unload(
            (cvy_engine_desc_t){.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU});
    }
    return EXIT_SUCCESS;
}
