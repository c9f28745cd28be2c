/* The best rates that a device has shown: the ceilings to hold a layer's time against. */
#ifndef BENCHDNN_ROOFLINE_H
#define BENCHDNN_ROOFLINE_H

#include "job.h"

/* Each rate is measured when it is first wanted. Starts all zero. */
typedef struct {
    double gbps;
    double gflops[CVY_U8 + 1][CVY_FPMATH_ANY + 1]; /* by the factors' type */
} peaks_t;

/* Overwrites the device's timing buffers. A rate that cannot be measured is 0. */
roofline_t roofline_of(peaks_t *peaks, device_t *device, const job_t *job);

#endif
