#include "fit/paper/fit.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "base/random.h"
#include "fit/paper/variation.h"
#include "image/shape.h"
#include "model/paper_net.h"

#include <math.h>
#include <string.h>

enum { STREAM_WEIGHTS, STREAM_CODE, STREAM_JITTER };
enum { ROWS_PER_TASK = 16, STATE_ARRAYS = 3 };

/* Now and then the output collapses within a step or two. The fit then goes back to a checkpoint,
 * and other jitter takes it another way; if that keeps failing, it is allowed through. */
enum { CHECKPOINT_INTERVAL = 50, COLLAPSE_FACTOR = 3, MAX_RETRIES = 3 };

static int padded_side(int side) {
    return dp_max(dp_round_up(side, 1 << DP_PAPER_LEVELS), 2 << DP_PAPER_LEVELS);
}

static dp_status allocate(dp_paper_fit *fit, const dp_compute *compute, dp_error *error) {
    dp_status status = dp_engine_create(&fit->graph, DP_FOR_TRAINING, compute, &fit->engine, error);
    if (status != DP_OK)
        return status;
    size_t size = dp_image_values(&fit->target);
    float **images[] = {&fit->target.pixels, &fit->output, &fit->averaged, &fit->watched};
    for (int i = 0; i < DP_COUNT(images); i++)
        if (!(*images[i] = dp_alloc(size, sizeof(float))))
            return dp_fail_memory(error);
    fit->row_residuals = dp_alloc(fit->target.height, sizeof *fit->row_residuals);
    fit->checkpoint = dp_alloc(STATE_ARRAYS * fit->graph.block_size, sizeof(float));
    return fit->row_residuals && fit->checkpoint ? DP_OK : dp_fail_memory(error);
}

dp_status dp_paper_fit_create(int height, int width, int channels, const dp_options *options,
                              dp_paper_fit **created, dp_error *error) {
    dp_paper_fit *fit = dp_alloc(1, sizeof *fit);
    if (!fit)
        return dp_fail_memory(error);
    fit->target = (dp_image){height, width, channels, NULL};
    fit->init = options->init;
    fit->learning_rate =
        (float)(options->learning_rate > 0 ? options->learning_rate : DP_PAPER_LEARNING_RATE);
    fit->average = (float)options->average;
    fit->tv = (float)options->tv;
    dp_build_paper_net(&fit->graph,
                       (dp_paper_net){padded_side(height), padded_side(width), channels,
                                      DP_PAPER_WIDTH, DP_PAPER_LEVELS, 1 / 30.F});
    /* With both kinds of weight near 0.001, the deep layers' true gradients are far below Adam's
     * epsilon. Such a fit gets going only through rounding errors, which centring would remove. */
    fit->graph.uncentred = fit->init / 1000 == 4 && fit->init / 10 % 10 == 4;
    dp_status status = allocate(fit, &options->compute, error);
    if (status == DP_OK)
        *created = fit;
    else
        dp_paper_fit_destroy(fit);
    return status;
}

void dp_paper_fit_destroy(dp_paper_fit *fit) {
    if (!fit)
        return;
    dp_engine_destroy(fit->engine);
    dp_free(fit->target.pixels);
    dp_free(fit->output);
    dp_free(fit->averaged);
    dp_free(fit->watched);
    dp_free(fit->row_residuals);
    dp_free(fit->checkpoint);
    dp_free(fit);
}

static size_t row_size(const dp_paper_fit *fit) {
    return (size_t)fit->target.width * fit->target.channels;
}

static size_t padded_row_size(const dp_paper_fit *fit) {
    return (size_t)padded_side(fit->target.width) * fit->target.channels;
}

void dp_paper_fit_start(dp_paper_fit *fit, uint64_t key) {
    dp_engine *engine = fit->engine;
    fit->key = key;
    fit->step = fit->rollbacks = fit->updates = fit->checkpoint_updates = fit->retries = 0;
    dp_initialize_by_code(&fit->graph, fit->init, dp_random(key, STREAM_WEIGHTS),
                          engine->parameters);
    memset(engine->first_moments, 0, fit->graph.block_size * sizeof(float));
    memset(engine->second_moments, 0, fit->graph.block_size * sizeof(float));
    size_t code_size = dp_shape_size(dp_graph_input_shape(&fit->graph));
    for (size_t i = 0; i < code_size; i++)
        engine->input[i] = 0.1F * dp_uniform(dp_random(key, STREAM_CODE), i);
    for (int y = 0; y < fit->target.height; y++)
        for (size_t i = 0; i < row_size(fit); i++) {
            float value = fit->target.pixels[y * row_size(fit) + i];
            engine->target[y * padded_row_size(fit) + i] = isnan(value) ? 0 : value;
            engine->loss_weights[y * padded_row_size(fit) + i] = isnan(value) ? 0 : 1;
        }
}

static void exchange_checkpoint(dp_paper_fit *fit, bool restore) {
    const dp_engine *engine = fit->engine;
    float *arrays[STATE_ARRAYS] = {engine->parameters, engine->first_moments,
                                   engine->second_moments};
    for (size_t i = 0, size = fit->graph.block_size; i < STATE_ARRAYS; i++) {
        float *saved = fit->checkpoint + i * size;
        memcpy(restore ? arrays[i] : saved, restore ? saved : arrays[i], size * sizeof(float));
    }
}

static bool has_collapsed(const dp_paper_fit *fit) {
    return !fit->never_rolls_back && fit->checkpoint_updates && fit->retries < MAX_RETRIES &&
           !(fit->engine->loss <= COLLAPSE_FACTOR * fit->checkpoint_loss);
}

static void blend(float *average, const float *output, size_t size, float weight) {
    for (size_t i = 0; i < size; i++)
        average[i] = weight * average[i] + (1 - weight) * output[i];
}

static void take_output(void *context, int task, __attribute__((unused)) int thread) {
    const dp_paper_fit *fit = context;
    size_t size = row_size(fit);
    int end = dp_min((task + 1) * ROWS_PER_TASK, fit->target.height);
    for (int y = task * ROWS_PER_TASK; y < end; y++) {
        const float *output = fit->engine->output + y * padded_row_size(fit);
        memcpy(fit->output + y * size, output, size * sizeof(float));
        blend(fit->averaged + y * size, output, size, fit->step > 1 ? fit->average : 0);
        blend(fit->watched + y * size, output, size, fit->step > 1 ? DP_STOPPING_AVERAGE : 0);
    }
}

static void measure_residual(void *context, int task, __attribute__((unused)) int thread) {
    const dp_paper_fit *fit = context;
    dp_roughness sums = {0};
    int end = dp_min((task + 1) * ROWS_PER_TASK, fit->target.height);
    for (int y = task * ROWS_PER_TASK; y < end; y++)
        dp_add_row_roughness(&sums, &fit->target, fit->watched, y);
    fit->row_residuals[task] = sums;
}

static void observe(dp_paper_fit *fit) {
    int tasks = dp_ceil_div(fit->target.height, ROWS_PER_TASK);
    dp_parallel_for(fit->engine->threads, tasks, take_output, fit);
    dp_parallel_for(fit->engine->threads, tasks, measure_residual, fit);
    fit->loss = fit->engine->loss;
    fit->residual = (dp_roughness){0};
    for (int i = 0; i < tasks; i++)
        dp_add_roughness(&fit->residual, fit->row_residuals[i]);
}

dp_status dp_paper_fit_step(dp_paper_fit *fit, dp_error *error) {
    dp_step step = {.number = fit->updates + 1,
                    .key = dp_random(dp_random(fit->key, STREAM_JITTER), ++fit->step),
                    .learning_rate = fit->learning_rate,
                    .beta1 = 0.9F,
                    .beta2 = 0.999F,
                    .epsilon = 1e-8F};
    if (fit->tv > 0) {
        dp_engine_run(fit->engine, DP_FORWARD, &step);
        dp_backward_with_variation(fit->engine, &step, &fit->target, padded_row_size(fit), fit->tv);
    } else {
        dp_engine_run(fit->engine, DP_FORWARD | DP_BACKWARD, &step);
    }
    if (has_collapsed(fit)) {
        exchange_checkpoint(fit, true);
        fit->updates = fit->checkpoint_updates;
        fit->retries++;
        fit->rollbacks++;
        return DP_OK;
    }
    if (!isfinite(fit->engine->loss))
        return dp_fail(error, DP_ERROR_DATA, "the fit diverged at step %d; lower the learning rate",
                       fit->step);
    if (fit->updates == fit->checkpoint_updates + CHECKPOINT_INTERVAL) {
        exchange_checkpoint(fit, false);
        fit->checkpoint_updates = fit->updates;
        fit->checkpoint_loss = fit->engine->loss;
        fit->retries = 0;
    }
    observe(fit);
    dp_engine_run(fit->engine, DP_UPDATE, &step);
    fit->updates++;
    return DP_OK;
}
