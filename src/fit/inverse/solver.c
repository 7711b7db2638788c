#include "fit/inverse/solver.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "base/random.h"
#include "operator/operator.h"

#include <math.h>
#include <string.h>

enum { POWER_ITERATIONS = 12, GRADIENT_SQUARED_NORM = 8 };

/* The iteration is stable while these shares of the dual step add up to less than 1. The gap allows
 * for the power method, which reads the norm low. */
static const float DATA_SHARE = 0.55F, FLOW_SHARE = 0.35F;

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void fill(float *values, size_t count, float value) {
    for (size_t i = 0; i < count; i++)
        values[i] = value;
}

/* Also checks that the adjoint is one, without which the iteration would drift anywhere. */
static dp_status measure_norm(dp_solver *s, dp_error *error) {
    const dp_operator *op = s->op;
    size_t pixels = dp_operator_pixels(op), measurements = dp_operator_measurements(op);
    for (size_t i = 0; i < pixels; i++)
        s->image[i] = dp_uniform(0, i) - 0.25F;
    for (int round = 0; round < POWER_ITERATIONS; round++) {
        op->forward(op->context, s->image, s->measured);
        op->adjoint(op->context, s->measured, s->pull);
        double energy = dot(s->measured, s->measured, measurements);
        if (energy == 0)
            return dp_fail(error, DP_ERROR_DATA, "nothing of the image is measured%s",
                           op->kind == DP_OPERATOR_MASK ? ": the mask is zero everywhere" : "");
        if (!(fabs(dot(s->image, s->pull, pixels) / energy - 1) < 1e-3))
            return dp_fail(error, DP_ERROR_ARGUMENT,
                           "the operator's adjoint is not the transpose of its forward function");
        double length = sqrt(dot(s->pull, s->pull, pixels));
        s->squared_norm = length * length / energy;
        for (size_t i = 0; i < pixels; i++)
            s->image[i] = (float)(s->pull[i] / length);
    }
    return DP_OK;
}

dp_status dp_solver_open(dp_solver *s, const dp_operator *op, int channels, int threads,
                         dp_error *error) {
    *s = (dp_solver){.op = op, .channels = channels, .threads = threads};
    size_t values = channels * dp_operator_pixels(op), measurements = dp_operator_measurements(op);
    float **images[] = {&s->image, &s->prior, &s->ahead, &s->pull, &s->right_flow, &s->down_flow};
    size_t size = DP_COUNT(images) * values + 2 * (channels + 1) * measurements + op->height +
                  2 * (size_t)threads * op->width;
    dp_status status = dp_require_memory(size * sizeof(float), error);
    if (status)
        return status;
    float *next = dp_alloc(size, sizeof(float));
    if (!next)
        return dp_fail_memory(error);
    for (int i = 0; i < DP_COUNT(images); i++, next += values)
        *images[i] = next;
    s->data = next;
    s->data_dual = s->data + channels * measurements;
    s->flat_data = s->data_dual + channels * measurements;
    s->measured = s->flat_data + measurements;
    s->row_sums = s->measured + measurements;
    s->lengths = s->row_sums + op->height;
    fill(s->image, values, 1);
    op->forward(op->context, s->image, s->flat_data);
    return measure_norm(s, error);
}

void dp_solver_close(dp_solver *s) { dp_free(s->image); }

void dp_solver_drop_unmeasured(dp_solver *s) {
    size_t measurements = dp_operator_measurements(s->op);
    for (size_t i = 0; i < s->channels * measurements; i++) {
        bool blank = s->op->kind != DP_OPERATOR_CUSTOM && s->flat_data[i % measurements] == 0;
        s->data[i] = blank || !isfinite(s->data[i]) ? NAN : s->data[i];
    }
}

static bool start_channel(dp_solver *s, int channel) {
    size_t pixels = dp_operator_pixels(s->op), measurements = dp_operator_measurements(s->op);
    const float *data = s->data + channel * measurements;
    double product = 0, energy = 0;
    bool any = false;
    for (size_t i = 0; i < measurements; i++) {
        if (isnan(data[i]))
            continue;
        product += (double)data[i] * s->flat_data[i];
        energy += (double)s->flat_data[i] * s->flat_data[i];
        any = true;
        s->measured_count++;
    }
    /* Some operators, such as differences, do not see a flat image. */
    bool seen = energy > 1e-6 * s->squared_norm;
    fill(s->image + channel * pixels, pixels, seen ? (float)(product / energy) : 0);
    return any;
}

bool dp_solver_start(dp_solver *s) {
    size_t bytes = s->channels * dp_operator_pixels(s->op) * sizeof(float);
    bool measured = true;
    s->measured_count = 0;
    for (int c = 0; c < s->channels; c++)
        measured &= start_channel(s, c);
    memcpy(s->ahead, s->image, bytes);
    memset(s->right_flow, 0, bytes);
    memset(s->down_flow, 0, bytes);
    memset(s->data_dual, 0, s->channels * dp_operator_measurements(s->op) * sizeof(float));
    s->squared_misfit = s->variation = 0;
    return measured;
}

static void follow_data(dp_solver *s) {
    size_t pixels = dp_operator_pixels(s->op), measurements = dp_operator_measurements(s->op);
    float step = (float)(DATA_SHARE / s->weights.pace / s->squared_norm);
    float decay = 1 / (1 + step * s->weights.slack);
    double squares = 0;
    for (int c = 0; c < s->channels; c++) {
        const float *data = s->data + c * measurements, *measured = s->measured;
        float *dual = s->data_dual + c * measurements;
        s->op->forward(s->op->context, s->ahead + c * pixels, s->measured);
#pragma omp simd reduction(+ : squares)
        for (size_t i = 0; i < measurements; i++) {
            float miss = isnan(data[i]) ? 0 : measured[i] - data[i];
            dual[i] = decay * (dual[i] + step * miss);
            squares += (double)miss * miss;
        }
        s->op->adjoint(s->op->context, dual, s->pull + c * pixels);
    }
    s->squared_misfit = squares;
}

static size_t row_start(const dp_solver *s, int channel, int y) {
    return ((size_t)channel * s->op->height + y) * s->op->width;
}

/* The channels share their edges: one length is taken over all of them. */
static void follow_gradient(void *context, int y, int thread) {
    const dp_solver *s = context;
    int width = s->op->width, below = y + 1 < s->op->height ? width : 0;
    float *restrict flows =
        memset(s->lengths + 2 * (size_t)thread * width, 0, 2 * sizeof(float) * width);
    float *restrict slopes = flows + width;
    float step = FLOW_SHARE / s->weights.pace / GRADIENT_SQUARED_NORM,
          share = 1.F / (float)s->channels;
    for (int c = 0; c < s->channels; c++) {
        const float *ahead = s->ahead + row_start(s, c, y), *image = s->image + row_start(s, c, y);
        float *right = s->right_flow + row_start(s, c, y),
              *down = s->down_flow + row_start(s, c, y);
#pragma omp simd
        for (int x = 0; x < width - 1; x++) {
            right[x] += step * (ahead[x + 1] - ahead[x]);
            slopes[x] += (image[x + 1] - image[x]) * (image[x + 1] - image[x]);
        }
#pragma omp simd
        for (int x = 0; x < width; x++) {
            down[x] += step * (ahead[x + below] - ahead[x]);
            slopes[x] += (image[x + below] - image[x]) * (image[x + below] - image[x]);
            flows[x] += right[x] * right[x] + down[x] * down[x];
        }
    }
    float sum = 0, smoothing = s->weights.smoothing;
#pragma omp simd reduction(+ : sum)
    for (int x = 0; x < width; x++) {
        float slope = sqrtf(share * slopes[x]), flow = sqrtf(share * flows[x]);
        flows[x] = flow > smoothing ? smoothing / flow : 1;
        sum += slope;
    }
    s->row_sums[y] = sum;
    for (int c = 0; c < s->channels; c++)
        for (size_t x = 0, at = row_start(s, c, y); x < (size_t)width; x++) {
            s->right_flow[at + x] *= flows[x];
            s->down_flow[at + x] *= flows[x];
        }
}

static void move_row(void *context, int y, __attribute__((unused)) int thread) {
    const dp_solver *s = context;
    int width = s->op->width;
    float pace = s->weights.pace, keep = 1 / (1 + pace), lowest = s->lowest, highest = s->highest;
    for (int c = 0; c < s->channels; c++) {
        size_t at = row_start(s, c, y);
        const float *right = s->right_flow + at, *down = s->down_flow + at, *prior = s->prior + at;
        /* Nothing flows down from the last row, so it can stand for the one above the first. */
        const float *above = s->down_flow + row_start(s, c, (y ? y : s->op->height) - 1);
        float *image = s->image + at, *ahead = s->ahead + at, *pull = s->pull + at;
#pragma omp simd
        for (int x = 1; x < width; x++)
            pull[x] += right[x - 1];
#pragma omp simd
        for (int x = 0; x < width; x++) {
            float moved =
                keep * (image[x] + pace * (prior[x] - pull[x] + right[x] + down[x] - above[x]));
            moved = moved < lowest ? lowest : moved;
            moved = moved > highest ? highest : moved;
            ahead[x] = 2 * moved - image[x];
            image[x] = moved;
        }
    }
}

void dp_solver_iterate(dp_solver *s, dp_solver_weights weights) {
    s->weights = weights;
    follow_data(s);
    dp_parallel_for(s->threads, s->op->height, follow_gradient, s);
    dp_parallel_for(s->threads, s->op->height, move_row, s);
    s->variation = 0;
    for (int y = 0; y < s->op->height; y++)
        s->variation += s->row_sums[y] / (double)dp_operator_pixels(s->op);
}
