/* The definition of the forward and transposed flows: a thread for each element of dst. */

KERNEL(THREADS, 4) ref(SHAPE_PARAMS, EPILOGUE_PARAMS)
{
    const Shape s = shape;
    OPEN_EPILOGUE(e);

    await_previous_launch();
    FOR_EACH_ITEM (item, items) {
        s64 rest = item;
        const s64 oc = take(&rest, s.oc), group = take(&rest, s.groups);
        const Site at = take_pixel(&rest, &s);
        const Run d_taps = taps_of(s.axis[0], s.tap_step[0], at.axis[0]);
        const Run h_taps = taps_of(s.axis[1], s.tap_step[1], at.axis[1]);
        const Run w_taps = taps_of(s.axis[2], s.tap_step[2], at.axis[2]);
        const int zero_point = weights_zero_point(e, group * s.oc + oc);
        acc_t acc = 0;

        FOR_RUN (kd, id, d_taps) {
            FOR_RUN (kh, ih, h_taps) {
                FOR_RUN (kw, iw, w_taps) {
                    for (s64 ic = 0; ic < s.ic; ic += CHANNELS_PER_LOAD) {
                        const s64 x = element_index(s.src, at.batch, group, ic, id, ih, iw);
                        const s64 w = weight_index(s.weights, group, oc, ic, kd, kh, kw);
                        acc = add_products(
                            e, acc, load_channels(SRC_TYPE, ADDRESS(src), x), group * s.ic + ic,
                            load_channels(STORED_TYPE, ADDRESS(weights), w), zero_point);
                    }
                }
            }
        }
        store_output(e, &s, ADDRESS(dst), at, group, oc, acc);
    }
}
