/* Adds up the partial sums of a gradient. `lanes` threads share WIDTH neighbouring sums: each takes
 * every lanes-th split, and the first then adds the lanes in order. */

typedef struct {
    s64 stride[6];
    int count, splits, lanes, stores_vectors;
    Divisor dims[5];
} SumArgs;

KERNEL(THREADS, 1) gradient_sum(BUFFER(partials), BUFFER(gradient), const SumArgs a)
{
    SHARED(shared, THREADS * WIDTH * 4);
    LOCAL float *const by_lane = (LOCAL float *)shared;
    const int per_lane = THREADS / a.lanes, lane = THREAD_ID / per_lane;
    const int first = (BLOCK_ID * per_lane + THREAD_ID % per_lane) * WIDTH;
    const int splits = first < a.count ? a.splits : 0;
    float sum[WIDTH] = {0.0f};

    await_previous_launch();
    _Pragma("unroll 4") for (int split = lane; split < splits; split += a.lanes)
    {
        const Vector v =
            load_vector(WIDTH * 4, ADDRESS(partials) + ((s64)split * a.count + first) * 4);
        UNROLL
        for (int i = 0; i < WIDTH; i++)
            sum[i] += __uint_as_float(v.word[i]);
    }
    UNROLL
    for (int i = 0; i < WIDTH; i++)
        by_lane[i * THREADS + THREAD_ID] = sum[i];
    BARRIER();
    if (lane == 0 && first < a.count) {
        int rest = first;
        s64 index = 0;
        UNROLL
        for (int i = 0; i < 5; i++)
            index += peel(&rest, a.dims[i]) * a.stride[i];
        index += rest * a.stride[5];
        UNROLL
        for (int i = 0; i < WIDTH; i++) {
            for (int other = 1; other < a.lanes; other++)
                sum[i] += by_lane[i * THREADS + other * per_lane + THREAD_ID];
            if (!a.stores_vectors)
                store_float(SUM_TYPE, ADDRESS(gradient), index + i * a.stride[0], sum[i]);
        }
        if (a.stores_vectors)
            store_vector(WIDTH * SIZE_OF(SUM_TYPE), ADDRESS(gradient) + index * SIZE_OF(SUM_TYPE),
                         floats_to_vector(SUM_TYPE, sum, WIDTH));
    }
}
