#include "report/views.h"

#include "base/error.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

enum {
    BUDGET = 1 << 21, /* values in all views together, each before and after */
    MOST_SLICES = 24,
    LONGEST_SIDE = 4096,
    MISSING = 65535, /* the level of a pixel that is not finite */
    SAMPLES = 4096,
};

/* `height` x `width` pixels, each the mean of a square of side `bin`. */
typedef struct region {
    int top, left, height, width, bin;
} region;

static size_t values_of(const dp_series_info *info, region part) {
    return (size_t)part.height * part.width * info->channels;
}

static region centre_of(const dp_series_info *info) {
    region whole = {0, 0, info->height, info->width, 1};
    size_t most = info->slices > 1 ? BUDGET / 4 : BUDGET;
    if (values_of(info, whole) <= most && dp_max(info->height, info->width) <= LONGEST_SIDE)
        return whole;
    int side = (int)sqrt((double)most / 2 / info->channels);
    int height = dp_min(side, info->height), width = dp_min(side, info->width);
    return (region){(info->height - height) / 2, (info->width - width) / 2, height, width, 1};
}

static region overview_of(const dp_series_info *info, region centre) {
    int bin = dp_ceil_div(dp_max(info->height, info->width), dp_max(centre.height, centre.width));
    return (region){0, 0, dp_ceil_div(info->height, bin), dp_ceil_div(info->width, bin), bin};
}

static float bin_mean(const dp_series_info *info, const float *channel, int top, int left,
                      int bin) {
    double sum = 0, count = 0;
    for (int y = top; y < dp_min(top + bin, info->height); y++)
        for (int x = left; x < dp_min(left + bin, info->width); x++, count++)
            sum += channel[((size_t)y * info->width + x) * info->channels];
    return (float)(sum / count);
}

static void extract(const dp_series_info *info, region part, const float *slice, float *values) {
    for (int y = 0; y < part.height; y++)
        for (int x = 0; x < part.width; x++)
            for (int c = 0; c < info->channels; c++)
                *values++ = bin_mean(info, slice + c, part.top + y * part.bin,
                                     part.left + x * part.bin, part.bin);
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

static unsigned level_of(float value, double low, double step) {
    if (!isfinite(value))
        return MISSING;
    return (unsigned)fmin(fmax((value - low) / step + 0.5, 0), MISSING - 1);
}

/* Three big-endian levels make eight digits; the last three are filled up with zeros. */
static void encode(const float *values, size_t count, double low, double step, char *text) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < count; i += 3) {
        uint64_t bits = 0;
        for (size_t j = i; j < i + 3; j++)
            bits = bits << 16 | (j < count ? level_of(values[j], low, step) : 0);
        for (int shift = 42; shift >= 0; shift -= 6)
            *text++ = DIGITS[bits >> shift & 63];
    }
    *text = '\0';
}

static dp_status add_view(cJSON *views, const dp_series_info *info, int slice, region part,
                          const float *before, const float *after, dp_error *error) {
    size_t count = values_of(info, part);
    float *values = calloc(2 * count, sizeof *values);
    char *text = malloc((2 * count + 2) / 3 * 8 + 1);
    bool added = false;
    if (values && text) {
        extract(info, part, before, values);
        extract(info, part, after, values + count);
        double low, high;
        find_range(values, 2 * count, &low, &high);
        double step = high > low ? (high - low) / (MISSING - 1) : 1;
        encode(values, 2 * count, low, step, text);

        cJSON *view = cJSON_CreateObject();
        cJSON_AddItemToArray(views, view);
        const char *keys[] = {"slice", "top", "left", "height", "width", "bin", "low", "step"};
        double numbers[] = {slice,      part.top, part.left, part.height,
                            part.width, part.bin, low,       step};
        for (int i = 0; i < DP_COUNT(keys); i++)
            cJSON_AddNumberToObject(view, keys[i], numbers[i]);
        added = cJSON_AddStringToObject(view, "levels", text);
    }
    free(values);
    free(text);
    return added ? DP_OK : dp_fail_memory(error);
}

dp_status dp_add_views(cJSON *views, const dp_series_info *info, int slice, const float *before,
                       const float *after, dp_error *error) {
    region centre = centre_of(info);
    bool cropped = centre.height < info->height || centre.width < info->width;
    int room = (int)(BUDGET / values_of(info, centre)) - cropped;
    int shown = dp_clamp(room, 1, dp_min(MOST_SLICES, info->slices));
    dp_status status = DP_OK;
    for (int i = 0; i < shown; i++) {
        if (slice != (2 * i + 1) * info->slices / (2 * shown))
            continue;
        if (cropped && i == shown / 2)
            status = add_view(views, info, slice, overview_of(info, centre), before, after, error);
        if (!status)
            status = add_view(views, info, slice, centre, before, after, error);
    }
    return status;
}
