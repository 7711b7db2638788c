#include "report/views.h"

#include "base/error.h"
#include "base/numbers.h"
#include "report/pixels.h"

#include <math.h>
#include <stdlib.h>

enum {
    BUDGET = 1 << 21, /* values in all views together, each before and after */
    MOST_SLICES = 24,
    LONGEST_SIDE = 4096,
    MISSING = 65535, /* the level of a pixel that is not finite */
    SAMPLES = 4096,
};

static size_t values_of(const dp_series_info *info, dp_region part) {
    return (size_t)part.height * part.width * info->channels;
}

static dp_region centre_of(const dp_series_info *info) {
    dp_region whole = {0, 0, info->height, info->width, 1};
    size_t most = info->slices > 1 ? BUDGET / 4 : BUDGET;
    if (values_of(info, whole) <= most && dp_max(info->height, info->width) <= LONGEST_SIDE)
        return whole;
    int side = (int)sqrt((double)most / 2 / info->channels);
    int height = dp_min(side, info->height), width = dp_min(side, info->width);
    return (dp_region){(info->height - height) / 2, (info->width - width) / 2, height, width, 1};
}

static void extract(const dp_series_info *info, dp_region part, const float *slice, float *values) {
    dp_extract(&(dp_image){info->height, info->width, info->channels, (float *)slice}, part,
               values);
}

static int by_value(const void *a, const void *b) {
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

/* The values' range, short of outliers so far out that they would leave no levels for the rest. */
static void find_range(const float *values, size_t count, double *low, double *high) {
    float samples[SAMPLES];
    int used = 0;
    size_t stride = count / SAMPLES + 1;
    *low = INFINITY, *high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            continue;
        *low = fmin(*low, values[i]), *high = fmax(*high, values[i]);
        if (i % stride == 0)
            samples[used++] = values[i];
    }
    if (*low > *high)
        *low = *high = 0;
    if (used == 0)
        return;
    qsort(samples, used, sizeof *samples, by_value);
    double first = samples[used / 100], last = samples[used - 1 - used / 100];
    if (first < last) {
        *low = fmax(*low, first - 8 * (last - first));
        *high = fmin(*high, last + 8 * (last - first));
    }
}

static dp_status add_view(cJSON *views, const dp_series_info *info, int slice, dp_region part,
                          const float *before, const float *after, dp_error *error) {
    size_t count = values_of(info, part);
    float *values = calloc(2 * count, sizeof *values);
    char *text = NULL;
    bool added = false;
    if (values) {
        extract(info, part, before, values);
        extract(info, part, after, values + count);
        double low, high;
        find_range(values, 2 * count, &low, &high);
        double step = high > low ? (high - low) / (MISSING - 1) : 1;
        text = dp_encode_levels(values, 2 * count, 16, low, high);

        cJSON *view = cJSON_CreateObject();
        cJSON_AddItemToArray(views, view);
        const char *keys[] = {"slice", "top", "left", "height", "width", "bin", "low", "step"};
        double numbers[] = {slice,      part.top, part.left, part.height,
                            part.width, part.bin, low,       step};
        for (int i = 0; i < DP_COUNT(keys); i++)
            cJSON_AddNumberToObject(view, keys[i], numbers[i]);
        added = text && cJSON_AddStringToObject(view, "levels", text);
    }
    free(values);
    free(text);
    return added ? DP_OK : dp_fail_memory(error);
}

dp_status dp_add_views(cJSON *views, const dp_series_info *info, int slice, const float *before,
                       const float *after, dp_error *error) {
    dp_region centre = centre_of(info);
    bool cropped = centre.height < info->height || centre.width < info->width;
    int room = (int)(BUDGET / values_of(info, centre)) - cropped;
    int shown = dp_clamp(room, 1, dp_min(MOST_SLICES, info->slices));
    dp_status status = DP_OK;
    for (int i = 0; i < shown; i++) {
        if (slice != (2 * i + 1) * info->slices / (2 * shown))
            continue;
        if (cropped && i == shown / 2)
            status = add_view(
                views, info, slice,
                dp_overview(info->height, info->width, dp_max(centre.height, centre.width)), before,
                after, error);
        if (!status)
            status = add_view(views, info, slice, centre, before, after, error);
    }
    return status;
}
