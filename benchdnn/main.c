#include <malloc.h>

#include "runner.h"

int main(int argc, char **argv)
{
#ifdef M_MMAP_MAX
    /* Keep freed tensors' pages for the next case: faulting them in again costs more than filling
     * them. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
#endif
    return run_benchdnn(argc - 1, argv + 1);
}
