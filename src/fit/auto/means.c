#include "fit/auto/means.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "image/blur.h"

#include <math.h>

enum {
    BLURS = 7, /* each of variance 1, in pixels */
    BINS = 512,
    DOUBT = 100, /* pixels that vote for no shift in each bin */
};

/* The most of the noise's variance that may come back with the local means. */
static const float MOST_RETURNED = 0.025F;
static const float BIN_WIDTH = 2; /* in deviations of the noise */

static float local_share(const dp_sheet *sheet) {
    const float lowest_band_area = (float)DP_PI * 0.1F * 0.1F;
    float density = dp_noise_summarize(sheet->noise).bands[0] / lowest_band_area;
    float returned = density / (4 * (float)DP_PI * BLURS);
    return returned > MOST_RETURNED ? sqrtf(MOST_RETURNED / returned) : 1;
}

static void restore_local(const dp_sheet *sheet, float *estimate, float *work) {
    size_t count = (size_t)sheet->place.height * sheet->place.width;
    dp_image removed = {sheet->place.height, sheet->place.width, 1, work};
    float *other = work + count;
    for (size_t i = 0; i < count; i++)
        work[i] = sheet->planes[0][i] - estimate[i];
    for (int i = 0; i < BLURS; i++) {
        float *blurred = other;
        dp_blur(&removed, blurred, work + 2 * count);
        other = removed.pixels;
        removed.pixels = blurred;
    }
    float share = local_share(sheet);
    for (size_t i = 0; i < count; i++)
        estimate[i] += share * removed.pixels[i];
}

/* The bins go by the blurred estimate, which knows next to nothing of a pixel's own noise. */
static void restore_by_value(const dp_sheet *sheet, float *estimate, float *places) {
    size_t count = (size_t)sheet->place.height * sheet->place.width;
    dp_blur(&(dp_image){sheet->place.height, sheet->place.width, 1, estimate}, places,
            places + count);
    double sums[BINS + 1] = {0}, weights[BINS + 1] = {0};
    float per_value = 1 / (BIN_WIDTH * sheet->sigma);
    for (size_t i = 0; i < count; i++) {
        float place = places[i] = (places[i] - sheet->centre) * per_value + BINS / 2.F;
        if (!(place >= 0 && place < BINS))
            continue;
        int bin = (int)place;
        float along = place - (float)bin, removed = sheet->planes[0][i] - estimate[i];
        sums[bin] += (1 - along) * removed;
        sums[bin + 1] += along * removed;
        weights[bin] += 1 - along;
        weights[bin + 1] += along;
    }
    float shifts[BINS + 1];
    for (int bin = 0; bin <= BINS; bin++)
        shifts[bin] = (float)(sums[bin] / (weights[bin] + DOUBT));
    for (size_t i = 0; i < count; i++)
        if (places[i] >= 0 && places[i] < BINS) {
            int bin = (int)places[i];
            estimate[i] += shifts[bin] + (places[i] - (float)bin) * (shifts[bin + 1] - shifts[bin]);
        }
}

dp_status dp_restore_means(const dp_sheet *sheet, float *estimate, dp_error *error) {
    size_t width = sheet->place.width;
    float *work = dp_alloc((2 * (size_t)sheet->place.height + 1) * width + 4, sizeof *work);
    if (!work)
        return dp_fail_memory(error);
    restore_local(sheet, estimate, work);
    restore_by_value(sheet, estimate, work);
    dp_free(work);
    return DP_OK;
}
