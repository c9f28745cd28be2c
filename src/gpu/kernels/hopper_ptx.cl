/* Hopper's instructions, one function each. Shared memory is addressed by 32-bit offsets. */

typedef struct __attribute__((aligned(64))) {
    u64 opaque[16];
} TensorMap;

/* True in one lane of a converged warp. */
DEVICE bool elect_lane(void)
{
    u32 elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}"
                 : "=r"(elected));
    return elected;
}

DEVICE void sync_threads(int barrier, int threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

DEVICE void signal_threads(int barrier, int threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/* Also publishes this block's new mbarriers to the cluster. */
DEVICE void sync_cluster(void)
{
    asm volatile("fence.mbarrier_init.release.cluster;\n"
                 "barrier.cluster.arrive.relaxed;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
}

/* Lets the launch behind start, without waiting for the one ahead. */
DEVICE void admit_next_launch(void)
{
    asm volatile("griddepcontrol.launch_dependents;");
}

/* A barrier for all of a cluster's threads, which orders their writes to shared memory too. The
 * fence that older compilers know is slower, as it also covers global memory. */
DEVICE void meet_cluster(void)
{
#if __CUDACC_VER_MAJOR__ >= 13
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
    asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
    asm volatile("barrier.cluster.arrive.relaxed;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
}

/* Sixteen bytes from any block of the cluster. */
DEVICE Vector load_in_cluster(u32 from)
{
    Vector v;
    asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
                 : "r"(from));
    return v;
}

/* The same place in another block of the cluster. */
DEVICE u32 in_block(u32 address, u32 rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

/* Orders this thread's writes to shared memory before the copy engine's and wgmma's accesses. */
DEVICE void fence_async(void)
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void init_barrier(u32 barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

DEVICE void arrive(u32 barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void arrive_in_block(u32 barrier, u32 rank)
{
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank))
                 : "memory");
}

DEVICE void arrive_expecting(u32 barrier, u32 bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* Until the phase of this parity is over. */
DEVICE void await_barrier(u32 barrier, u32 parity)
{
    asm volatile("{.reg .pred p;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "@!p bra again;}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

/* Sixteen bytes to another block, counted by a barrier there. */
DEVICE void send(u32 to, u32 barrier, u32 a, u32 b, u32 c, u32 d)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
                 "[%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
                 "r"(barrier), "r"(a), "r"(b), "r"(c), "r"(d)
                 : "memory");
}

DEVICE void prefetch_map(const TensorMap *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

DEVICE void copy_bytes(u32 to, const char *from, u32 bytes, u32 barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

/* With PAIRED, a tensor's box goes to both blocks of the cluster. */
#if PAIRED
#define TENSOR_COPY(rank, mode, operands)                                                          \
    "{.reg .b16 both; mov.b16 both, 3; cp.async.bulk.tensor." rank ".shared::cluster.global" mode  \
    ".mbarrier::complete_tx::bytes.multicast::cluster " operands ", both;}"
#else
#define TENSOR_COPY(rank, mode, operands)                                                          \
    "cp.async.bulk.tensor." rank ".shared::cluster.global" mode                                    \
    ".mbarrier::complete_tx::bytes " operands ";"
#endif

DEVICE void copy_rows(u32 to, const TensorMap *map, u32 barrier, int channel, int row)
{
    asm volatile(TENSOR_COPY("2d", "", "[%0], [%1, {%3, %4}], [%2]")::"r"(to), "l"(map),
                 "r"(barrier), "r"(channel), "r"(row)
                 : "memory");
}

/* A run of windows from `at` on, each shifted by d, h and w. */
DEVICE void copy_windows(u32 to, const TensorMap *map, u32 barrier, int channel, Point at, u16 d,
                         u16 h, u16 w)
{
#if AXES == 1
#define WINDOW_COPY TENSOR_COPY("3d", ".im2col", "[%0], [%1, {%3, %4, %7}], [%2], {%8}")
#elif AXES == 2
#define WINDOW_COPY TENSOR_COPY("4d", ".im2col", "[%0], [%1, {%3, %4, %5, %7}], [%2], {%8, %9}")
#else
#define WINDOW_COPY                                                                                \
    TENSOR_COPY("5d", ".im2col", "[%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10}")
#endif
    asm volatile(WINDOW_COPY::"r"(to), "l"(map), "r"(barrier), "r"(channel), "r"(at.axis[2]),
                 "r"(at.axis[1]), "r"(at.axis[0]), "r"(at.batch), "h"(w), "h"(h), "h"(d)
                 : "memory");
}

DEVICE void store_rows(const TensorMap *map, u32 from, int channel, int set, int row)
{
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];\n"
                 "cp.async.bulk.commit_group;" ::"l"(map),
                 "r"(from), "r"(channel), "r"(set), "r"(row)
                 : "memory");
}

/* Until all but the latest `pending` of this thread's stores have left shared memory. */
#define AWAIT_STORES(pending)                                                                      \
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory")

/* The compiler would branch round the store, and leave the work for it behind the branch. */
#define STORE_IF(type, values, ...)                                                                \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global." type " [%1], " values        \
                 ";}" ::"r"((int)wanted),                                                          \
                 "l"(to), __VA_ARGS__                                                              \
                 : "memory")

DEVICE void store_if(bool wanted, int bytes, char *to, Vector v)
{
    if (bytes == 16)
        STORE_IF("v4.b32", "{%2, %3, %4, %5}", "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]),
                 "r"(v.word[3]));
    else if (bytes == 8)
        STORE_IF("v2.b32", "{%2, %3}", "r"(v.word[0]), "r"(v.word[1]));
    else if (bytes == 4)
        STORE_IF("b32", "%2", "r"(v.word[0]));
    else
        STORE_IF("b16", "%2", "h"((u16)v.word[0]));
}

/* An 8 x 8 matrix of 16-bit elements, transposed; lanes 0 to 7 give the rows' addresses. The
 * barrier that follows tells the compiler of the write. */
DEVICE void store_transposed(u32 row, u32 matrix)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};" ::"r"(row),
                 "r"(matrix));
}

/* Two of them, with 16 lanes' addresses. `mode` is ".trans" or empty. */
#define STORE_TWO_MATRICES(mode, row, first, second)                                               \
    asm volatile("stmatrix.sync.aligned.m8n8.x2" mode ".shared.b16 [%0], {%1, %2};" ::"r"(row),    \
                 "r"(first), "r"(second))

/* The reverse, for one matrix or two. */
DEVICE Vector load_transposed(int matrices, u32 row)
{
    Vector v = zero_vector();
    if (matrices == 1)
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                     : "=r"(v.word[0])
                     : "r"(row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(v.word[0]), "=r"(v.word[1])
                     : "r"(row));
    return v;
}

/* A wgmma operand. `next_chunk` is the distance to the second 16 bytes of k, unless swizzled, and
 * `next_rows` that to the next 8 rows. Swizzling is a function of the address, so an operand may
 * start at any row of what the copy engine wrote. */
DEVICE u64 describe_operand(u32 address, u32 next_chunk, u32 next_rows, int swizzle_bytes)
{
    const u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes ? 3 : 0;
    return ((address & 0x3ffff) >> 4 | next_chunk >> 4 << 16) | (u64)(next_rows >> 4) << 32 |
           mode << 62;
}

/* The same, `bytes` further on. */
DEVICE u64 advance_operand(u64 operand, u32 bytes)
{
    return (operand & ~0xffffffffull) | ((u32)operand + (bytes >> 4));
}

#define begin_wgmma() asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define commit_wgmma() asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_WGMMA(pending)                                                                       \
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")

#define GROW_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))
#define SHRINK_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
