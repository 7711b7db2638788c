/* Stops a fit without ground truth.
 *
 * While the network still lacks structure, the residual is smoother than the noise. Once it is as
 * rough as the noise and not much larger, the network is learning both, and the best result is
 * a little further on. A flat start, as small weights give, never looks like that. */
#pragma once

#include <deepprior.h>

/* Sums over the finite values of a residual, and over their pairs of neighbours. */
typedef struct dp_roughness {
    double squares, values;
    double products, pairs;
} dp_roughness;

/* Adds row `y` of a - b, with its pairs to the right and below. `b` may be NULL for zero. */
void dp_add_row_roughness(dp_roughness *total, const dp_image *a, const float *b, int y);

static inline void dp_add_roughness(dp_roughness *total, dp_roughness part) {
    total->squares += part.squares;
    total->values += part.values;
    total->products += part.products;
    total->pairs += part.pairs;
}

/* The weight of the moving average whose residual the rule must be shown. */
#define DP_STOPPING_AVERAGE 0.99F

typedef struct dp_stopping {
    dp_roughness noise;
    double average; /* the weight of the average that will be the result */
    double first_variance;
    int first_move, last_step; /* 0 until known */
} dp_stopping;

bool dp_should_stop(dp_stopping *rule, int step, dp_roughness residual);
