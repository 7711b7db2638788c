#include "fit/auto/batch.h"

#include "base/numbers.h"
#include "base/parallel.h"
#include "base/random.h"
#include "image/cubic.h"
#include "model/small.h"

#include <math.h>
#include <string.h>

enum {
    OVERHANG = 4, /* how far a crop may leave the sheet, so that borders are learnt too */
    UNSCORED = 2, /* the rim of a crop that sees too little to count */
    TAUGHT_CROPS = 6,
};
enum { KEY_SPOT, KEY_TURN, KEY_WHETHER, KEY_WARP, KEY_DROP, KEY_NOISE };

/* In the loss, where a taught crop's own slice has 1. */
static const float PAIR_WEIGHT = 0.3F;
static const float NEIGHBOUR_WEIGHT = 0.1F;

/* Shrinking gives the teacher back the fine detail that denoising took from it. */
static const float MOST_SHRINKING = 0.7F;

typedef struct manner {
    float probe;    /* the a of recorruption */
    float warped;   /* share of the taught crops */
    float strength; /* of their noise */
} manner;

/* Coloured noise marks a reconstructed scan. That has one resolution, which shrinking falsifies,
 * and streaks that the smooth map of levels reads too low. */
static const manner FOR_WHITE = {0.5F, 0.7F, 1}, FOR_COLOURED = {0.8F, 0, 1.1F};

typedef struct example {
    const dp_batch *batch;
    const dp_sample *sample;
    dp_patch *patch;
    dp_window window;
    uint64_t key;
    float source[DP_CROP_SIDE * DP_CROP_SIDE * 3], noise[DP_CROP_SIDE * DP_CROP_SIDE * 3];
} example;

static int place_crop(int centre, int side, int start, int length) {
    int first = start - OVERHANG, last = start + length + OVERHANG - side;
    return dp_clamp(centre - side / 2, dp_min(first, last), dp_max(first, last));
}

/* Replaces the source's measured pixels with the teacher's, turned and shrunk about the centre. */
static void warp_teacher(example *e) {
    uint64_t key = dp_random(e->key, KEY_WARP);
    float angle = 2 * (float)DP_PI * dp_uniform(key, 0);
    float reach = 1 / (1 - (1 - MOST_SHRINKING) * dp_uniform(key, 1));

    float cosine = reach * cosf(angle), sine = reach * sinf(angle);
    int side = e->patch->side, channels = e->patch->channels;
    float half = (float)(side - 1) / 2;
    float centre_y = (float)(e->window.top - e->sample->sheet.place.top) + half;
    float centre_x = (float)(e->window.left - e->sample->sheet.place.left) + half;
    dp_window place = e->sample->sheet.place;
    dp_image teacher = {place.height, place.width, channels, e->sample->teacher};
    float *pixel = e->source;
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++, pixel += channels) {
            if (isnan(*pixel))
                continue;
            float y = centre_y + cosine * ((float)i - half) + sine * ((float)j - half);
            float x = centre_x - sine * ((float)i - half) + cosine * ((float)j - half);
            if (channels == 1)
                dp_interpolate_cubic(&teacher, y, x, 1, pixel);
            else
                dp_interpolate_cubic(&teacher, y, x, 3, pixel);
        }
}

/* The ends of a scan lack a neighbour, and a saved model may meet a slice that has none. */
static void drop_neighbours(example *e) {
    float chance = dp_uniform(e->key, KEY_DROP);
    bool drop[] = {false, chance<0.1F, chance> 0.05F && chance < 0.15F};
    for (int c = 1; c < 3; c++)
        for (int p = 0; drop[c] && p < e->patch->side * e->patch->side; p++)
            e->source[3 * p + c] = NAN;
}

static void draw_noise(example *e) {
    const dp_sheet *sheet = &e->sample->sheet;
    dp_patch *patch = e->patch;
    int pixels = patch->side * patch->side;
    memcpy(patch->pixels, e->source, sizeof(float) * pixels * patch->channels);
    const float *signal = dp_patch_signal(patch, sheet);
    if (!sheet->stacked) {
        dp_noise_draw(sheet->noise, dp_random(e->key, KEY_NOISE), e->window, signal, e->noise);
        return;
    }
    for (int c = 0; c < 3; c++) {
        dp_noise_draw(sheet->noise, dp_random(e->key, KEY_NOISE + c), e->window, signal,
                      patch->scratch);
        for (int p = 0; p < pixels; p++)
            e->noise[3 * p + c] = patch->scratch[p];
    }
}

/* Asks the network to turn source + asked x noise into source + answer x noise. */
static void submit(const example *e, int slot, float asked, float answer, float weight) {
    dp_patch *patch = e->patch;
    const dp_sheet *sheet = &e->sample->sheet;
    int side = patch->side, channels = patch->channels, values = side * side * channels;
    for (int i = 0; i < values; i++)
        patch->pixels[i] = e->source[i] + asked * e->noise[i];
    dp_patch_encode(patch, sheet, e->window);

    float *target = patch->base, *weights = patch->scratch;

    weight *= 2 / (float)(DP_CROPS * values);
    memset(weights, 0, sizeof(float) * values);
    for (int c = 0; c < channels; c++) {
        float share = c < dp_own_channels(sheet) ? weight : NEIGHBOUR_WEIGHT * weight;
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++) {
                int p = y * side + x, i = p * channels + c;
                float wanted = (e->source[i] - target[i] + answer * e->noise[i]) / patch->units[p];
                bool scored = dp_min(x, y) >= UNSCORED && dp_max(x, y) < side - UNSCORED;
                target[i] = isnan(wanted) ? 0 : wanted;
                weights[i] = scored && !isnan(wanted) ? share : 0;
            }
    }

    dp_engine *engine = e->batch->engine;
    int orientation = (int)(dp_random(e->key, KEY_TURN) % DP_ORIENTATIONS);
    size_t start = (size_t)slot * values;
    dp_copy_turned(patch->features, side, DP_SMALL_FEATURES * channels, orientation,
                   engine->input + DP_SMALL_FEATURES * start);
    dp_copy_turned(target, side, channels, orientation, engine->target + start);
    dp_copy_turned(weights, side, channels, orientation, engine->loss_weights + start);
}

static int pair_count(const dp_batch *batch) {
    return (DP_CROPS - (batch->teaching ? TAUGHT_CROPS : 0)) / 2;
}

/* The pairs come first. */
static void draw_example(void *context, int task, int thread) {
    const dp_batch *batch = context;
    example e; /* not zeroed: it is large */
    e.batch = batch;
    e.patch = &batch->patches[thread];
    e.key = dp_random(batch->key, task);
    dp_spot spot = dp_pool_pick(batch->pool, dp_random(e.key, KEY_SPOT));
    e.sample = spot.sample;
    dp_sheet sheet = spot.sample->sheet;
    dp_window place = sheet.place;
    int side = e.patch->side;
    e.window = (dp_window){place_crop(spot.y, side, place.top, place.height),
                           place_crop(spot.x, side, place.left, place.width), side, side};
    dp_sheet_gather(&sheet, e.window, e.source);
    manner way = dp_noise_summarize(sheet.noise).coloured ? FOR_COLOURED : FOR_WHITE;
    if (task >= pair_count(batch) && dp_uniform(e.key, KEY_WHETHER) < way.warped) {
        warp_teacher(&e);
    } else if (task >= pair_count(batch)) {
        dp_sheet_point_at(&sheet, spot.sample->teacher);
        dp_sheet_gather(&sheet, e.window, e.source);
    }
    if (sheet.stacked)
        drop_neighbours(&e);
    draw_noise(&e);
    if (task < pair_count(batch)) {
        submit(&e, 2 * task, way.probe, -1 / way.probe, PAIR_WEIGHT);
        submit(&e, 2 * task + 1, -way.probe, 1 / way.probe, PAIR_WEIGHT);
    } else {
        submit(&e, pair_count(batch) + task, way.strength, 0, 1);
    }
}

void dp_batch_draw(dp_batch *batch) {
    dp_parallel_for(batch->engine->threads, DP_CROPS - pair_count(batch), draw_example, batch);
}
