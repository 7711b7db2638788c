#include "fit/inverse/prior.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/random.h"
#include "image/cubic.h"
#include "image/shape.h"

#include <math.h>

enum { SIDE = 32, OVERHANG = 4, RAMP_STEPS = 20 };
enum { KEY_TOP, KEY_LEFT, KEY_ANGLE, KEY_REACH, KEY_MIRROR, KEY_WHETHER, KEY_NOISE };

dp_status dp_prior_open(dp_prior *prior, const dp_inverse_recipe *recipe, int height, int width,
                        const dp_compute *compute, dp_error *error) {
    int channels = recipe->network.channels;
    prior->recipe = recipe;
    prior->teacher = (dp_image){height, width, channels, NULL};
    dp_small_network(&prior->graph, &recipe->network, recipe->crops, SIDE);
    dp_status status =
        dp_engine_create(&prior->graph, DP_FOR_TRAINING, compute, &prior->engine, error);
    if (!status)
        status = dp_tiler_create(&recipe->network, &(dp_scan){.height = height, .width = width},
                                 &(dp_options){.compute = *compute}, &prior->tiler, error);
    if (status)
        return status;
    prior->teacher.pixels = dp_alloc(dp_image_values(&prior->teacher), sizeof(float));
    prior->cleaned = dp_alloc(dp_image_values(&prior->teacher), sizeof(float));
    prior->patches = dp_alloc(prior->engine->threads, sizeof *prior->patches);
    bool allocated = prior->teacher.pixels && prior->cleaned && prior->patches;
    for (int i = 0; allocated && i < prior->engine->threads; i++)
        allocated = dp_patch_allocate(&prior->patches[i], SIDE, channels);
    return allocated ? DP_OK : dp_fail_memory(error);
}

void dp_prior_close(dp_prior *prior) {
    for (int i = 0; prior->patches && i < prior->engine->threads; i++)
        dp_free(prior->patches[i].pixels);
    dp_free(prior->patches);
    dp_free(prior->teacher.pixels);
    dp_free(prior->cleaned);
    dp_tiler_destroy(prior->tiler);
    dp_engine_destroy(prior->engine);
}

void dp_prior_start(dp_prior *prior, uint64_t key) {
    prior->key = key;
    prior->steps = prior->passes = 0;
    dp_small_initialize(&prior->graph, dp_random(key, 0), prior->engine->parameters);
    memset(prior->engine->first_moments, 0, prior->graph.block_size * sizeof(float));
    memset(prior->engine->second_moments, 0, prior->graph.block_size * sizeof(float));
}

static dp_sheet sheet_of(const dp_prior *prior) {
    return (dp_sheet){.place = {0, 0, prior->teacher.height, prior->teacher.width},
                      .channels = prior->teacher.channels,
                      .pitch = 1,
                      .sigma = prior->level,
                      .centre = prior->centre,
                      .scale = prior->level};
}

/* Crops may hang a little over the edge, so that borders are learnt too. */
static int place_crop(int length, float chance) {
    int last = length + OVERHANG - SIDE;
    return dp_clamp((int)(chance * (float)length) - SIDE / 2, dp_min(-OVERHANG, last),
                    dp_max(-OVERHANG, last));
}

static void draw_crop(const dp_prior *prior, uint64_t key, float *pixel) {
    const dp_image *teacher = &prior->teacher;
    int top = place_crop(teacher->height, dp_uniform(key, KEY_TOP));
    int left = place_crop(teacher->width, dp_uniform(key, KEY_LEFT));
    float angle = 2 * (float)DP_PI * dp_uniform(key, KEY_ANGLE), half = (SIDE - 1) / 2.F;
    float reach = powf(prior->recipe->most_shrinking, dp_uniform(key, KEY_REACH));
    if (dp_uniform(key, KEY_WHETHER) < prior->recipe->unwarped) {
        angle -= fmodf(angle, (float)DP_PI / 2);
        reach = 1;
    }
    float cosine = reach * cosf(angle), sine = reach * sinf(angle);
    float mirror = dp_uniform(key, KEY_MIRROR) < 0.5F ? -1 : 1;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++, pixel += teacher->channels) {
            float down = (float)i - half, across = mirror * ((float)j - half);
            float y = (float)top + half + cosine * down + sine * across;
            float x = (float)left + half - sine * down + cosine * across;
            if (top + i < 0 || top + i >= teacher->height || left + j < 0 ||
                left + j >= teacher->width)
                memcpy(pixel, (float[]){NAN, NAN, NAN}, teacher->channels * sizeof *pixel);
            else if (teacher->channels == 1)
                dp_interpolate_cubic(teacher, y, x, 1, pixel);
            else
                dp_interpolate_cubic(teacher, y, x, 3, pixel);
        }
}

static void make_example(void *context, int crop, int thread) {
    const dp_prior *prior = context;
    dp_patch *patch = &prior->patches[thread];
    uint64_t key = dp_random(dp_random(prior->key, prior->steps), crop);
    size_t size = (size_t)SIDE * SIDE * patch->channels;
    float *target = prior->engine->target + crop * size;
    float *weights = prior->engine->loss_weights + crop * size;
    draw_crop(prior, key, target);
    dp_fill_normal(patch->pixels, size, dp_random(key, KEY_NOISE), 0);
    for (size_t i = 0; i < size; i++)
        patch->pixels[i] = target[i] + prior->level * patch->pixels[i];
    dp_sheet sheet = sheet_of(prior);
    dp_patch_encode(patch, &sheet, (dp_window){0});
    memcpy(prior->engine->input + DP_SMALL_FEATURES * crop * size, patch->features,
           DP_SMALL_FEATURES * size * sizeof(float));
    for (size_t i = 0; i < size; i++) {
        weights[i] = isnan(target[i]) ? 0 : 1;
        target[i] = isnan(target[i]) ? 0 : (target[i] - patch->base[i]) / prior->level;
    }
}

void dp_prior_learn(dp_prior *prior) {
    const dp_inverse_recipe *recipe = prior->recipe;
    float left = 1 - (float)prior->steps++ / (float)recipe->steps;
    float pace = fminf(fminf((float)prior->steps / RAMP_STEPS, 1), left / 0.6F + 0.05F);
    dp_parallel_for(prior->engine->threads, recipe->crops, make_example, prior);
    dp_engine_run(prior->engine, DP_FORWARD | DP_BACKWARD | DP_UPDATE,
                  &(dp_step){prior->steps, .learning_rate = pace * recipe->adam_rate, .beta1 = 0.9F,
                             .beta2 = 0.99F, .epsilon = 1e-8F, .clip_norm = 1,
                             .muon_rate = pace * recipe->muon_rate, .muon_momentum = 0.9F});
}

typedef struct cleaning {
    const dp_prior *prior;
    const float *before;
    float *after;
} cleaning;

/* A network that is fed its own results can amplify a pattern without end. So no pixel may leave
 * the range of the 3 x 3 around it: only the data can raise a peak. */
static void restrain_row(void *context, int row, __attribute__((unused)) int thread) {
    const cleaning *pass = context;
    const dp_prior *prior = pass->prior;
    ptrdiff_t width = prior->teacher.width, channels = prior->teacher.channels;
    int height = prior->teacher.height, y = row % height;
    const float *own = pass->before + row * width;
    const float *lines[] = {own - (y > 0) * width, own, own + (y + 1 < height) * width};
    const float *cleaned = prior->cleaned + y * width * channels + row / height;
    for (ptrdiff_t x = 0; x < width; x++) {
        ptrdiff_t columns[] = {x - (x > 0), x, x + (x + 1 < width)};
        float lowest = own[x], highest = own[x], sum = 0, value = cleaned[x * channels];
#pragma GCC unroll 9
        for (int i = 0; i < 9; i++) {
            float near = lines[i / 3][columns[i % 3]];
            lowest = near < lowest ? near : lowest;
            highest = near > highest ? near : highest;
            sum += near;
        }
        value += prior->recipe->softening * (sum / 9 - value);
        value = value < lowest ? lowest : value;
        pass->after[row * width + x] = value > highest ? highest : value;
    }
}

void dp_prior_clean(dp_prior *prior, const float *planes, float *cleaned) {
    dp_sheet sheet = sheet_of(prior);
    for (int c = 0; c < sheet.channels; c++)
        sheet.planes[c] = planes + (size_t)c * sheet.place.height * sheet.place.width;
    dp_pass pass = {&sheet, prior->passes++, 1, sheet.channels, prior->cleaned};
    dp_tiler_load(prior->tiler, prior->engine->parameters);
    dp_tiler_run(prior->tiler, &pass, 0, dp_tiler_count(prior->tiler, &sheet));
    dp_parallel_for(prior->engine->threads, sheet.channels * sheet.place.height, restrain_row,
                    &(cleaning){prior, planes, cleaned});
}
