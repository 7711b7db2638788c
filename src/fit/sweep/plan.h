/* Which trials a sweep runs, in rounds.
 *
 * A full sweep has one round. A pruned one has three for each image and seed. It uses that the
 * second digit acts on the last layer's bias alone, so that codes come in families of four:
 *   1. one code of each family, for a third of the steps;
 *   2. the quarter of those with the best outlook, for all steps;
 *   3. the other codes of the best eighth of the families. */
#pragma once

#include <deepprior.h>

enum { DP_CODES = 256 };

typedef struct dp_planned_trial {
    int image, init, seed, limit;
    double best_psnr, outlook; /* once finished */
} dp_planned_trial;

typedef struct dp_sweep_plan {
    int codes[DP_CODES], code_count, family_count;
    int images, round;
    const dp_sweep_options *options;
    dp_planned_trial *trials; /* of all rounds so far */
    int count;
} dp_sweep_plan;

/* `options` has its defaults filled in, and outlives the plan. Release `trials` with dp_free. */
dp_status dp_sweep_plan_begin(dp_sweep_plan *plan, int images, const dp_sweep_options *options,
                              dp_error *error);

/* Appends the next round, once every trial so far is finished. Returns false if there is none. */
bool dp_sweep_plan_round(dp_sweep_plan *plan);

/* The most steps that the rounds not yet planned may take on this image. */
double dp_sweep_plan_steps_ahead(const dp_sweep_plan *plan, int image);
