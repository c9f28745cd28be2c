/* The forward and transposed flows for any shape. A thread computes OUTPUTS channels of one pixel,
 * so that each load of src serves them all. */

KERNEL(THREADS, 4) direct(SHAPE_PARAMS, EPILOGUE_PARAMS)
{
    const Shape s = shape;
    const s64 runs = (s.oc + OUTPUTS - 1) / OUTPUTS;
    /* Neighbouring threads take neighbouring pixels, and so read the same weights, unless each has
     * one channel of a channels-last tensor. */
    const s64 inner_groups = OUTPUTS == 1 && s.dst.group == s.oc ? s.groups : 1;
    OPEN_EPILOGUE(e);

    await_previous_launch();
    FOR_EACH_ITEM (item, items) {
        s64 rest = item;
        const s64 inner_group = take(&rest, inner_groups);
        const Site at = take_pixel(&rest, &s);
        const s64 first_oc = take(&rest, runs) * OUTPUTS, group = inner_group + rest;
        const Run d_taps = taps_of(s.axis[0], s.tap_step[0], at.axis[0]);
        const Run h_taps = taps_of(s.axis[1], s.tap_step[1], at.axis[1]);
        const Run w_taps = taps_of(s.axis[2], s.tap_step[2], at.axis[2]);
        s64 oc[OUTPUTS];
        int zero_point[OUTPUTS];
        acc_t acc[OUTPUTS];

        UNROLL
        for (int j = 0; j < OUTPUTS; j++) {
            oc[j] = min(first_oc + j, s.oc - 1);
            zero_point[j] = weights_zero_point(e, group * s.oc + oc[j]);
            acc[j] = 0;
        }
        FOR_RUN (kd, id, d_taps) {
            FOR_RUN (kh, ih, h_taps) {
                FOR_RUN (kw, iw, w_taps) {
                    for (s64 ic = 0; ic < s.ic; ic += CHANNELS_PER_LOAD) {
                        const Vector x =
                            load_channels(SRC_TYPE, ADDRESS(src),
                                          element_index(s.src, at.batch, group, ic, id, ih, iw));
                        UNROLL
                        for (int j = 0; j < OUTPUTS; j++) {
                            const Vector w = load_channels(
                                STORED_TYPE, ADDRESS(weights),
                                weight_index(s.weights, group, oc[j], ic, kd, kh, kw));
                            acc[j] =
                                add_products(e, acc[j], x, group * s.ic + ic, w, zero_point[j]);
                        }
                    }
                }
            }
        }
        UNROLL
        for (int j = 0; j < OUTPUTS; j++)
            if (first_oc + j < s.oc)
                store_output(e, &s, ADDRESS(dst), at, group, oc[j], acc[j]);
    }
}
