/* Transforms strided weights into f32 [point][group][oc][kd][ic]. A thread takes one 3x3 plane. */

/* See args_t in jit/winograd_weights.c. */
typedef struct {
    s64 planes, oc, kd, ic;
    WeightsView from;
} Planes;

KERNEL(THREADS, 1) winograd_weights(BUFFER(src), BUFFER(dst), const Planes args)
{
    await_previous_launch();
    FOR_EACH_ITEM (plane, args.planes) {
        s64 group = plane;
        const s64 ic = take(&group, args.ic), kd = take(&group, args.kd);
        const s64 oc = take(&group, args.oc);
        float square[POINTS][POINTS] = {{0.0f}};

        UNROLL
        for (int i = 0; i < 9; i++)
            square[i / 3][i % 3] =
                load_float(STORED_TYPE, ADDRESS(src),
                           weight_index(args.from, group, oc, ic, kd, i / 3, i % 3));
        TRANSFORM_SQUARE(transform_taps, square, 3, POINTS);
        UNROLL
        for (int i = 0; i < POINTS * POINTS; i++)
            store_float(F32, ADDRESS(dst), i * args.planes + plane, square[i / POINTS][i % POINTS]);
    }
}
