/* What the examples share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <convoy.h>
#include <stdio.h>
#include <stdlib.h>

/* An example has nothing better to do about a failure than to end. */
static inline void check(cvy_status_t status)
{
    if (status != CVY_SUCCESS) {
        fprintf(stderr, "%s: %s\n", cvy_status_name(status), cvy_last_error());
        exit(EXIT_FAILURE);
    }
}

/* A buffer on the engine, filled from `host` unless that is null. */
static inline cvy_memory_t new_memory(cvy_engine_t *engine, cvy_stream_t *stream, cvy_md_t md,
                                      const void *host)
{
    cvy_memory_t memory = {.md = md};

    check(cvy_buffer_create(&memory.handle, engine, cvy_md_size(&md)));
    if (host)
        check(cvy_buffer_write(stream, memory.handle, 0, host, cvy_md_size(&md)));
    return memory;
}

/* Packs a model's OIHW weights into `form`, as an engine does once, when it loads the model. */
static inline cvy_memory_t pack_weights(cvy_engine_t *engine, cvy_stream_t *stream, cvy_md_t form,
                                        const void *host)
{
    cvy_md_t plain = form;
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *reorder = nullptr;

    plain.layout = CVY_CHANNELS_FIRST;

    const cvy_args_t args = {.src = new_memory(engine, stream, plain, host),
                             .dst = new_memory(engine, stream, form, nullptr)};

    check(cvy_reorder_pd_create(&pd, engine, &plain, &form, nullptr));
    check(cvy_primitive_create(&reorder, pd));
    check(cvy_primitive_execute(reorder, stream, &args));
    cvy_primitive_destroy(reorder);
    cvy_pd_destroy(pd);
    cvy_buffer_destroy(engine, args.src.handle);
    return args.dst;
}

#endif
