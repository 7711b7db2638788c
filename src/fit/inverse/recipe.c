#include "fit/inverse/recipe.h"

static const struct {
    int widths[DP_SMALL_LEVELS], steps, crops, rounds;
} EFFORTS[] = {
    [DP_EFFORT_FAST] = {{16, 32, 32}, 800, 4, 50},
    [DP_EFFORT_NORMAL] = {{16, 32, 32}, 2400, 4, 100},
    [DP_EFFORT_BEST] = {{32, 32, 48}, 6000, 8, 150},
};

static const dp_inverse_recipe KINDS[] = {
    [DP_OPERATOR_CUSTOM] = {.first_level = 1.2F, .last_level = 0.5F, 1.5F, 0.03F, 0.3F},
    [DP_OPERATOR_MASK] = {.first_level = 1, .last_level = 0.3F, 1.5F, 0.01F, 1},
    [DP_OPERATOR_DOWNSAMPLE] = {.first_level = 2, .last_level = 0.8F, 1.5F, 0.01F, 1},
    [DP_OPERATOR_BLUR] = {.first_level = 1, .last_level = 0.55F, 1.5F, 0.01F, 0.3F},
    [DP_OPERATOR_RADON] = {.first_level = 1.2F, .last_level = 0.5F, 1.7F, 0.03F, 0.3F},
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
    if (options->tv >= 0)
        recipe.tv *= (float)options->tv;
    return recipe;
}
