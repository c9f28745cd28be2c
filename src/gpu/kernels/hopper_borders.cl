/* The src zero point's share for an epilogue that works on fragments. Outputs fall into CLASSES
 * kinds of border; a warpgroup keeps each class's share of its channels in shared memory, and each
 * pixel's class. */

#define CLASSES (CLASSES_D * CLASSES_H * CLASSES_W)
#define CLASSES_ON(axis) ((axis) == 0 ? CLASSES_D : (axis) == 1 ? CLASSES_H : CLASSES_W)
#define CLASS_PITCH 80 /* words; two classes' shares of a warp's channels take all banks */

typedef struct {
    u8 classes[256]; /* in the order in which lanes read them; see class_slot */
    u32 shares[GROUP_BLOCKS][CLASSES ? CLASSES : 1][CLASS_PITCH];
} BorderTable;

DEVICE Taps taps_of_class(const Gemm *g, const ZeroPoints *z, u32 class_index)
{
    Taps taps = all_taps(g);
    UNROLL
    for (int i = 2; i >= 0; i--) {
        /* Masks, since an index would move the list from the parameters to local memory. */
        int packed = 0;
        UNROLL
        for (int c = 0; c < CLASSES_ON(i); c++)
            packed |=
                z->borders.class_taps[i][c] & -(int)(class_index % max(CLASSES_ON(i), 1) == c);
        class_index /= max(CLASSES_ON(i), 1);
        if (HAS_BORDER(i)) {
            taps.low[i] = packed & 0xffff;
            taps.high[i] = packed >> 16;
        }
    }
    return taps;
}

/* For the blocks from channel `first` of a set on. */
DEVICE void list_shares(const Gemm *g, const Epilogue *e, const ZeroPoints *z, BorderTable *table,
                        int set, int first, u32 thread)
{
    _Pragma("unroll 5") for (int pair = 0; pair < CLASSES; pair += 2)
    {
        const u32 class_index = min(pair + thread / 64, CLASSES - 1u);
        UNROLL
        for (int block = 0; block < GROUP_BLOCKS; block++) {
            const int channel = min(first + 64 * block + (int)(thread % 64), g->set_oc - 1);
            const u32 share =
                src_share(g, e, z, taps_of_class(g, z, class_index), set * g->set_oc + channel);
            if (pair + (int)(thread / 64) < CLASSES)
                table->shares[block][class_index][thread % 64] = share;
        }
    }
}

/* A lane's pixels of two fragments share a word. */
DEVICE u32 class_slot(u32 pixel)
{
    return pixel / 16 * 16 + pixel % 8 / 2 * 4 + pixel / 8 % 2 * 2 + pixel % 2;
}

DEVICE void list_classes(const Gemm *g, const ZeroPoints *z, BorderTable *table, int position,
                         u32 thread)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += 128) {
        const Point at = point_at(g, position + first + thread);
        int class_index = 0;
        UNROLL
        for (int i = 0; i < 3; i++) {
            class_index *= CLASSES_ON(i);
            UNROLL
            for (int c = 1; c < CLASSES_ON(i); c++)
                class_index += at.axis[i] >= z->borders.class_start[i][c];
        }
        table->classes[class_slot(first + thread)] = class_index;
    }
}

/* The shares of a lane's two channels, at its `which`-th pixel of the fragment from `pixel` on. */
DEVICE uint2 shares_at(const BorderTable *table, int block, int pixel, int which, u32 thread)
{
    const u32 classes = ((const u32 *)table->classes)[pixel / 16 * 4 + thread % 4];
    const u32 class_index = classes >> 8 * class_slot(pixel % 16 + which) & 0xffu;
    return ((const uint2 *)table->shares[block][class_index])[thread / 4];
}
