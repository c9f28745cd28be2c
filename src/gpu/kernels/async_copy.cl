/* Copies from global to shared memory that bypass the registers. Below sm_80 these do nothing. */

#if SM >= 80

DEVICE u32 shared_address(LOCAL const void *pointer)
{
#ifdef DIALECT_CUDA
    return (u32)__cvta_generic_to_shared(pointer);
#else
    return (u32)(size_t)pointer;
#endif
}

/* 4, 8 or 16 bytes; zeros unless `wanted`, and then `from` is not read. */
DEVICE void copy_async(int bytes, LOCAL char *to, GLOBAL const char *from, bool wanted)
{
#define COPY(form)                                                                                 \
    asm volatile(form ", %2;" ::"r"(shared_address(to)), "l"((u64)from), "r"(wanted ? bytes : 0)   \
                 : "memory")
    if (bytes == 16)
        COPY("cp.async.cg.shared.global [%0], [%1], 16");
    else if (bytes == 8)
        COPY("cp.async.ca.shared.global [%0], [%1], 8");
    else
        COPY("cp.async.ca.shared.global [%0], [%1], 4");
}

#define commit_copies() asm volatile("cp.async.commit_group;" ::: "memory")
/* Until at most `groups` of the committed groups are under way. */
#define AWAIT_COPIES(groups) asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory")

#else

#define copy_async(bytes, to, from, wanted) ((void)0)
#define commit_copies() ((void)0)
#define AWAIT_COPIES(groups) ((void)0)

#endif
