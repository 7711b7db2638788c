/* Makes a step's examples from noisy data alone, in two ways.
 *
 * Recorruption: with fresh noise n, the crop y + a n must predict y - n / a, whose noise is
 * independent of it (Pang et al., CVPR 2021). Pairs of opposite sign cancel most of the variance.
 *
 * Teaching: the network's own estimate, turned and shrunk, plus fresh noise, must predict itself.
 * This keeps the network from learning the image's one sample of noise by heart. */
#pragma once

#include "backend/engine.h"
#include "fit/auto/patch.h"
#include "fit/auto/pool.h"

enum { DP_CROP_SIDE = 32, DP_CROPS = 8 };

typedef struct dp_batch {
    const dp_pool *pool;
    dp_engine *engine;
    dp_patch *patches; /* one for each of the engine's threads */
    bool teaching;     /* whether the samples have a teacher yet */
    uint64_t key;
} dp_batch;

/* Fills the engine's input, target and loss weights. */
void dp_batch_draw(dp_batch *batch);
