/* Inputs that stand for another at a new size, so that an output of that size can be planned. */
#include "format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static dp_status read_blank(const dp_series *series, int plane, void *samples, dp_error *error) {
    (void)plane, (void)error;
    memset(samples, 0, dp_source_bytes(series));
    return DP_OK;
}

static dp_status read_enlarged(const dp_series *series, int plane, void *samples, dp_error *error) {
    const dp_series *source = series->state;
    const void *small;
    DP_TRY(dp_read_plane(source, plane, &small, error));
    size_t size = dp_source_bytes(source) / dp_pixel_count(source);
    size_t factor = series->info.width / source->info.width;
    char *to = samples;
    for (size_t y = 0; y < (size_t)series->info.height; y++)
        for (size_t x = 0; x < (size_t)series->info.width; x++, to += size)
            memcpy(to, (const char *)small + (y / factor * source->info.width + x / factor) * size,
                   size);
    return DP_OK;
}

/* Pixels shrink about the same outer edges. */
static void refine(dp_geometry *geometry, int factor) {
    for (int axis = 0; axis < 2; axis++) {
        geometry->spacing[axis] /= factor;
        for (int i = 0; i < 3; i++) {
            geometry->steps[axis][i] /= factor;
            geometry->origin[i] -= geometry->steps[axis][i] * (factor - 1) / 2;
        }
    }
}

/* Its planes are stacked as the source's are. */
static dp_status add_like(dp_input *input, const dp_series *source, dp_claim claim,
                          dp_series **added, dp_error *error) {
    claim.volumes = source->info.volumes, claim.slices = source->info.slices;
    DP_TRY(dp_add_series(input, &claim, added, error));
    dp_series *series = *added;
    series->rank = source->rank;
    memcpy(series->stack, source->stack, sizeof series->stack);
    series->order = source->order;
    series->state = (void *)source;
    return DP_OK;
}

static dp_status open_enlarged(dp_input *input, const dp_series *source, int factor,
                               dp_error *error) {
    static const dp_codec codec = {.read = read_enlarged};
    static const dp_format format = {"memory", {".npy"}, .codec = &codec};
    input->format = &format;
    dp_claim claim = {.height = (int64_t)source->info.height * factor,
                      .width = (int64_t)source->info.width * factor,
                      .samples = dp_source_samples(source),
                      .type = source->info.type};
    dp_series *series;
    DP_TRY(add_like(input, source, claim, &series, error));
    series->info = source->info;
    series->info.height *= factor, series->info.width *= factor;
    refine(&series->info.geometry, factor);
    series->scales = source->scales, series->positions = source->positions;
    series->orientation = source->orientation, series->inverted = source->inverted;
    return dp_survey_input(input, error);
}

static dp_status open_blank(dp_input *input, const dp_series *source, int height, int width,
                            dp_error *error) {
    static const dp_codec codec = {.read = read_blank};
    static const dp_format format = {"memory", {".npy"}, .codec = &codec};
    input->format = &format;
    dp_claim claim = {0, 0, height, width, source->info.channels, DP_FLOAT32};
    dp_series *series;
    DP_TRY(add_like(input, source, claim, &series, error));
    DP_TRY(dp_survey_input(input, error));
    series->info.channels = source->info.channels;
    series->info.minimum = series->info.maximum = NAN;
    return DP_OK;
}

dp_status dp_input_enlarged(const dp_input *source, int factor, dp_input **result,
                            dp_error *error) {
    if (!(*result = calloc(1, sizeof **result)))
        return dp_fail_memory(error);
    return open_enlarged(*result, dp_series_at(source, 0), factor, error);
}

dp_status dp_input_blank(const dp_input *source, int height, int width, dp_input **result,
                         dp_error *error) {
    if (!(*result = calloc(1, sizeof **result)))
        return dp_fail_memory(error);
    return open_blank(*result, dp_series_at(source, 0), height, width, error);
}
