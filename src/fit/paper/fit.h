/* One Deep Image Prior fit: the paper's network learns to draw a target that lies near [0, 1]. */
#pragma once

#include "backend/engine.h"
#include "base/random.h"
#include "fit/paper/stopping.h"

enum { DP_PAPER_STEPS = 3000 };
#define DP_PAPER_LEARNING_RATE 0.001

typedef struct dp_paper_fit {
    dp_image target; /* the caller's to fill before dp_paper_fit_start; NaN takes no part */
    float *output;   /* after each step; all images have the target's shape */
    float *averaged; /* the output's moving average */
    double loss;
    dp_roughness residual; /* for dp_should_stop */
    int step, rollbacks;
    bool never_rolls_back; /* the caller may set it */
    dp_engine *engine;

    dp_graph graph;
    int init;
    float learning_rate, average, tv;
    uint64_t key;
    float *watched; /* the average that the residual is taken of */
    dp_roughness *row_residuals;
    float *checkpoint;
    double checkpoint_loss;
    int updates, checkpoint_updates, retries;
} dp_paper_fit;

/* Reads init, learning_rate, average, tv and compute from the options. */
dp_status dp_paper_fit_create(int height, int width, int channels, const dp_options *options,
                              dp_paper_fit **created, dp_error *error);

static inline uint64_t dp_paper_key(uint64_t seed, int slice, int tile) {
    return dp_random(dp_random(seed, slice), tile);
}

/* Starts afresh on the current target. */
void dp_paper_fit_start(dp_paper_fit *fit, uint64_t key);

/* Fails if the fit has diverged. */
dp_status dp_paper_fit_step(dp_paper_fit *fit, dp_error *error);

void dp_paper_fit_destroy(dp_paper_fit *fit);
