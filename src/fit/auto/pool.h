/* The parts of a scan that the network is fitted to. Their size does not grow with the scan. */
#pragma once

#include "fit/auto/slices.h"

typedef struct dp_sample {
    dp_sheet sheet;
    float *noisy;
    float *teacher; /* the network's latest estimate; lies behind `noisy` */
} dp_sample;

typedef struct dp_pool {
    dp_sample samples[DP_MAX_KEPT];
    int count;
} dp_pool;

/* A place for a crop. */
typedef struct dp_spot {
    const dp_sample *sample;
    int y, x; /* in the slice */
} dp_spot;

/* `pool` starts as zeros. Empty it even after a failure. */
dp_status dp_pool_fill(dp_pool *pool, dp_slices *slices, dp_error *error);

void dp_pool_empty(dp_pool *pool);

/* A random spot, most likely on the object. */
dp_spot dp_pool_pick(const dp_pool *pool, uint64_t key);
