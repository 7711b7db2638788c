#include "fit/paper/stopping.h"

#include <math.h>

/* Of the steps that it took to reach the noise, this share again. */
static const double OVERRUN = 0.35;
static const double LARGEST_VARIANCE_RATIO = 1.5;

static void add_products(double *sum, double *count, const float *a, const float *b, int size,
                         ptrdiff_t lag) {
    float products = 0, finite = 0;
#pragma omp simd reduction(+ : products, finite)
    for (int i = 0; i < size; i++) {
        float product = b ? (a[i] - b[i]) * (a[i + lag] - b[i + lag]) : a[i] * a[i + lag];
        products += isnan(product) ? 0 : product;
        finite += isnan(product) ? 0.F : 1.F;
    }
    *sum += products;
    *count += finite;
}

void dp_add_row_roughness(dp_roughness *total, const dp_image *a, const float *b, int y) {
    int size = a->width * a->channels;
    const float *row = a->pixels + (size_t)y * size, *other = b ? b + (size_t)y * size : NULL;
    add_products(&total->squares, &total->values, row, other, size, 0);
    add_products(&total->products, &total->pairs, row, other, size - a->channels, a->channels);
    if (y + 1 < a->height)
        add_products(&total->products, &total->pairs, row, other, size, size);
}

static double variance_of(dp_roughness r) { return r.squares / r.values; }
static double correlation_of(dp_roughness r) { return r.products / r.pairs / variance_of(r); }

/* The steps by which a moving average trails the output. */
static double lag_of(double weight) { return weight / (1 - weight); }

bool dp_should_stop(dp_stopping *rule, int step, dp_roughness residual) {
    double variance = variance_of(residual);
    if (step == 1)
        rule->first_variance = variance;
    if (!rule->first_move && variance < 0.9 * rule->first_variance)
        rule->first_move = step;
    if (!rule->last_step && correlation_of(residual) <= correlation_of(rule->noise) &&
        variance <= LARGEST_VARIANCE_RATIO * variance_of(rule->noise)) {
        double further = OVERRUN * (step - rule->first_move) + lag_of(rule->average) -
                         lag_of(DP_STOPPING_AVERAGE);
        rule->last_step = step + (int)fmin(fmax(further, 0), 1e8);
    }
    return rule->last_step && step >= rule->last_step;
}
