#include "report/shifts.h"

#include "base/numbers.h"

#include <math.h>

/* A band gets the blocks that lie wholly within it once denoised, as a physicist would place a
 * region of interest. Sorting single pixels by value would itself shift the means. */
enum { BLOCK = 4, FEWEST_VALUES = 64 };

dp_shifts dp_shifts_start(bool hounsfield, double lowest, double highest) {
    if (hounsfield)
        return (dp_shifts){.bands = {{"air, below -900", -1100, .high = -900},
                                     {"lung, -900 to -500", -900, .high = -500},
                                     {"fat, -150 to -50", -150, .high = -50},
                                     {"soft, -20 to 200", -20, .high = 200},
                                     {"bone, above 300", 300, .high = 3100}}};
    dp_shifts shifts = {0};
    for (int i = 0; i < DP_BANDS; i++) {
        dp_band *band = &shifts.bands[i];
        band->low = lowest + (highest - lowest) * i / DP_BANDS;
        band->high = lowest + (highest - lowest) * (i + 1) / DP_BANDS;
        snprintf(band->name, sizeof band->name, "%.4g to %.4g", band->low, band->high);
    }
    return shifts;
}

static void add_change(dp_change *sums, dp_change more) {
    sums->count += more.count;
    sums->before += more.before;
    sums->change += more.change;
    sums->squared_change += more.squared_change;
}

static dp_change add_block(dp_shifts *shifts, const dp_image *before, const float *after, int top,
                           int left, int channel) {
    dp_change sums = {0};
    float low = INFINITY, high = -INFINITY;
    for (int y = top; y < dp_min(top + BLOCK, before->height); y++)
        for (int x = left; x < dp_min(left + BLOCK, before->width); x++) {
            size_t at = ((size_t)y * before->width + x) * before->channels + channel;
            double change = (double)after[at] - before->pixels[at];
            if (!isfinite(change))
                continue;
            add_change(&sums, (dp_change){1, before->pixels[at], change, change * change});
            low = after[at] < low ? after[at] : low;
            high = after[at] > high ? after[at] : high;
        }
    if (sums.squared_change == 0) /* padding */
        return (dp_change){0};
    for (dp_band *band = shifts->bands; band < shifts->bands + DP_BANDS; band++)
        if (low >= band->low && high <= band->high)
            add_change(&band->sums, sums);
    return sums;
}

dp_change dp_shifts_add(dp_shifts *shifts, const dp_image *before, const float *after) {
    dp_change slice = {0};
    for (int top = 0; top < before->height; top += BLOCK)
        for (int left = 0; left < before->width; left += BLOCK)
            for (int channel = 0; channel < before->channels; channel++)
                add_change(&slice, add_block(shifts, before, after, top, left, channel));
    add_change(&shifts->all, slice);
    return slice;
}

static void add_row(cJSON *rows, const char *name, dp_change sums) {
    cJSON *row = cJSON_CreateObject();
    cJSON_AddItemToArray(rows, row);
    cJSON_AddStringToObject(row, "name", name);
    cJSON_AddNumberToObject(row, "count", sums.count);
    cJSON_AddNumberToObject(row, "before", sums.before / sums.count);
    cJSON_AddNumberToObject(row, "shift", sums.change / sums.count);
    cJSON_AddNumberToObject(row, "removed", sqrt(sums.squared_change / sums.count));
}

cJSON *dp_shifts_record(const dp_shifts *shifts) {
    cJSON *rows = cJSON_CreateArray();
    if (shifts->all.count > 0)
        add_row(rows, "everything", shifts->all);
    for (const dp_band *band = shifts->bands; band < shifts->bands + DP_BANDS; band++)
        if (band->sums.count >= FEWEST_VALUES)
            add_row(rows, band->name, band->sums);
    return rows;
}
