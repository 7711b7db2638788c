#include "fit/inverse/recipe.h"

#include <math.h>

static const struct {
    int widths[DP_SMALL_LEVELS], steps, crops, rounds;
} EFFORTS[] = {
    [DP_EFFORT_FAST] = {{16, 32, 32}, 800, 4, 50},
    [DP_EFFORT_NORMAL] = {{32, 32, 32}, 2400, 4, 90},
    [DP_EFFORT_BEST] = {{48, 48, 48}, 6000, 8, 120},
};

/* Each row holds the fields from first_level on. */
static const dp_inverse_recipe KINDS[] = {
    [DP_OPERATOR_CUSTOM] = {.first_level = 1.5F, 0.6F, 1.4F, 0.03F, 0.3F, 1.5F, 0.25F, 0.03F},
    [DP_OPERATOR_MASK] = {.first_level = 1, 0.3F, 1.4F, 0.01F, 1, 1.4F, 0.25F, 0.03F},
    [DP_OPERATOR_DOWNSAMPLE] = {.first_level = 2, 0.8F, 1.4F, 0.01F, 1, 1.3F, 0, 0.03F},
    [DP_OPERATOR_BLUR] = {.first_level = 1.3F, 0.8F, 1.35F, 0.01F, 0.3F, 1.35F, 0.15F, 0},
    [DP_OPERATOR_RADON] = {.first_level = 2, 0.9F, 2.1F, 0.025F, 0.3F, 1.6F, 0.5F, 0},
};

dp_inverse_recipe dp_choose_inverse_recipe(const dp_operator *op, int channels,
                                           const dp_options *options) {
    dp_inverse_recipe recipe = KINDS[op->kind];
    recipe.network.channels = channels;
    for (int level = 0; level < DP_SMALL_LEVELS; level++)
        recipe.network.widths[level] = EFFORTS[options->effort].widths[level];
    recipe.steps = options->steps ? options->steps : EFFORTS[options->effort].steps;
    recipe.crops = EFFORTS[options->effort].crops;
    recipe.rounds = EFFORTS[options->effort].rounds;
    recipe.adam_rate = options->learning_rate > 0 ? (float)options->learning_rate : 0.01F;
    recipe.muon_rate = 1.4F * recipe.adam_rate;
    if (op->kind == DP_OPERATOR_RADON)
        recipe.noise_gain = 0.09F / sqrtf((float)op->data_height);
    if (options->tv >= 0)
        recipe.tv *= (float)options->tv;
    return recipe;
}
