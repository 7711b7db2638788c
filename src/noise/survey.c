#include "noise/survey.h"

#include "base/memory.h"
#include "base/parallel.h"
#include "base/random.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES = 2048,

    SMALL_IMAGE = 128 * 128,
    SMALLEST_SIDE = 8,
    MOST_BLUR_RADIUS = 32
};

/* Hoare's selection. */
float dp_select_rank(float *values, int count, int rank) {
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[rank];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                float swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < rank ? i : low;
        high = i > rank ? j : high;
    }
    return values[rank];
}

void dp_median_rings(const dp_analyser *analyser, const float *power, float *rings) {
    for (int ring = 0; ring < DP_RINGS; ring++) {
        float members[DP_BINS];
        int count = 0;
        for (int bin = 1; bin < DP_BINS; bin++)
            if (analyser->ring[bin] == ring)
                members[count++] = power[bin] + FLT_MIN;
        rings[ring] = dp_select_rank(members, count, count / 2);
    }
}

static float typical_step(const dp_image *image) {
    size_t size = (size_t)image->height * image->width * image->channels;
    float steps[SAMPLES];
    int count = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        size_t i = dp_random(0, sample) % size;
        float step = fabsf(image->pixels[i] - image->pixels[(i + image->channels) % size]);
        if (isnormal(step))
            steps[count++] = step;
    }
    return count ? dp_select_rank(steps, count, count / 2) : 1;
}

static int place_patches(int side, int span, int stride, float *step) {
    int room = dp_max(side - span, 0);
    int count = dp_min(dp_ceil_div(room, stride) + 1, DP_MOST_PATCHES);
    *step = count > 1 ? (float)room / (float)(count - 1) : (float)span;
    return count;
}

void dp_survey_load(const dp_survey *survey, const dp_image *image, int patch, dp_pixels *pixels) {
    int row = patch / survey->grid.columns, column = patch % survey->grid.columns;
    dp_patch_load(image, (int)lrintf((float)row * survey->grid.row_step),
                  (int)lrintf((float)column * survey->grid.column_step), survey->grid.spacing,
                  pixels);
}

static void measure_row(void *context, int row, int thread) {
    (void)thread;
    dp_survey *survey = context;
    bool too_small = dp_min(survey->image->height, survey->image->width) < SMALLEST_SIDE;
    for (int i = row * survey->grid.columns; i < (row + 1) * survey->grid.columns; i++) {
        dp_pixels pixels;
        dp_survey_load(survey, survey->image, i, &pixels);
        dp_patch_measure(&survey->analyser, &pixels, survey->unit, &survey->patches[i]);
        survey->patches[i].usable &= !too_small;
    }
}

dp_survey *dp_survey_create(const dp_image *image, int spacing, int threads) {
    dp_survey *survey = dp_alloc(1, sizeof *survey);
    if (!survey)
        return NULL;
    int span = DP_PATCH * spacing;
    survey->small = image->height * image->width <= SMALL_IMAGE * spacing * spacing;
    int stride = survey->small ? span / 4 : span / 2;
    survey->grid.spacing = spacing;
    survey->image = image;
    survey->grid.rows = place_patches(image->height, span, stride, &survey->grid.row_step);
    survey->grid.columns = place_patches(image->width, span, stride, &survey->grid.column_step);
    size_t count = survey->count = dp_grid_count(survey->grid);
    survey->patches = dp_alloc(count, sizeof *survey->patches);
    survey->readings = dp_alloc(count, sizeof *survey->readings);
    survey->scratch = dp_alloc(count * (DP_SURVEY_MAPS + 1), sizeof *survey->scratch);
    survey->list = dp_alloc(count, sizeof *survey->list);
    if (!survey->patches || !survey->readings || !survey->scratch || !survey->list) {
        dp_survey_destroy(survey);
        return NULL;
    }
    for (int k = 0; k < DP_SURVEY_MAPS; k++)
        survey->maps[k] = survey->scratch + (k + 1) * count;

    survey->unit = typical_step(image);
    dp_analyser_init(&survey->analyser);
    dp_parallel_for(threads, survey->grid.rows, measure_row, survey);
    for (int i = 0; i < survey->count; i++) {
        survey->usable += survey->patches[i].usable;
        survey->blank += survey->patches[i].blank;
    }
    return survey;
}

void dp_survey_destroy(dp_survey *survey) {
    if (!survey)
        return;
    dp_free(survey->patches);
    dp_free(survey->readings);
    dp_free(survey->scratch);
    dp_free(survey->list);
    dp_free(survey);
}

int dp_survey_neighbours(const dp_survey *survey, int patch, int neighbours[9]) {
    int rows = survey->grid.rows, columns = survey->grid.columns, count = 0;
    int row = patch / columns, column = patch % columns;
    for (int y = dp_max(row - 1, 0); y < dp_min(row + 2, rows); y++)
        for (int x = dp_max(column - 1, 0); x < dp_min(column + 2, columns); x++)
            if (survey->patches[y * columns + x].usable)
                neighbours[count++] = y * columns + x;
    return count;
}

float dp_survey_independent(const dp_survey *survey, float count) {
    float reach =
        10.F * (float)survey->grid.spacing; /* tapered patches this far apart share little */
    float density =
        fminf(survey->grid.row_step / reach, 1) * fminf(survey->grid.column_step / reach, 1);
    return 1 + fmaxf(count - 1, 0) * density;
}

float dp_survey_quantile_of(const dp_survey *survey, const float *values, int count, float share) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!isnan(values[i]))
            survey->scratch[kept++] = values[i];
    return kept ? dp_select_rank(survey->scratch, kept, (int)lrintf(share * (float)(kept - 1)))
                : NAN;
}

float dp_survey_quantile(const dp_survey *survey, const float *map, float share) {
    return dp_survey_quantile_of(survey, map, survey->count, share);
}

float *dp_survey_means(const dp_survey *survey) {
    for (int i = 0; i < survey->count; i++)
        survey->maps[0][i] = survey->patches[i].usable ? survey->patches[i].mean : NAN;
    return survey->maps[0];
}

void dp_survey_sum_power(const dp_survey *survey, const float *weights, float *power) {
    memset(power, 0, DP_BINS * sizeof *power);
    for (int i = 0; i < survey->count; i++)
        if (weights[i] > 0)
            dp_add_scaled(power, survey->patches[i].power, weights[i], DP_BINS);
}

void dp_survey_blur(const dp_survey *survey, float *map, float deviation) {
    int rows = survey->grid.rows, columns = survey->grid.columns;
    int radius = dp_min((int)ceilf(2.5F * deviation), MOST_BLUR_RADIUS);
    float taps[MOST_BLUR_RADIUS + 1], *between = survey->scratch;
    for (int k = 0; k <= radius; k++)
        taps[k] = expf(-0.5F * (float)(k * k) / (deviation * deviation)) / (2.5066F * deviation);

    memset(between, 0, survey->count * sizeof *between);
    for (int k = -dp_min(radius, rows - 1); k <= dp_min(radius, rows - 1); k++)
        dp_add_scaled(&between[dp_max(-k, 0) * columns], &map[dp_max(k, 0) * columns], taps[abs(k)],
                      (rows - abs(k)) * columns);
    memset(map, 0, survey->count * sizeof *map);
    for (int start = 0; start < survey->count; start += columns)
        for (int k = -dp_min(radius, columns - 1); k <= dp_min(radius, columns - 1); k++)
            dp_add_scaled(&map[start + dp_max(-k, 0)], &between[start + dp_max(k, 0)], taps[abs(k)],
                          columns - abs(k));
}
