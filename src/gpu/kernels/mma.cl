/* NVIDIA's matrix instructions for a warp. MMA, where it is defined, is the name of the one that
 * multiplies, and MMA_ACC the constraint of its accumulators. */

#ifdef MMA

/* Four matrices of 8 rows by 16 bytes; each lane gives the address of one row. */
#define LOAD_MATRICES(mode)                                                                        \
    Vector v;                                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0, %1, %2, %3}, [%4];"        \
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])              \
                 : "r"(shared_address(row))                                                        \
                 : "memory");                                                                      \
    return v

DEVICE Vector load_matrices(LOCAL const uint4 *row)
{
    LOAD_MATRICES("");
}

DEVICE Vector load_transposed(LOCAL const uint4 *row)
{
    LOAD_MATRICES(".trans");
}

#define multiply_matrices(acc, a, b0, b1)                                                          \
    asm(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                     \
        : MMA_ACC((acc)[0]), MMA_ACC((acc)[1]), MMA_ACC((acc)[2]), MMA_ACC((acc)[3])               \
        : "r"((a).word[0]), "r"((a).word[1]), "r"((a).word[2]), "r"((a).word[3]), "r"(b0),         \
          "r"(b1))

#endif
