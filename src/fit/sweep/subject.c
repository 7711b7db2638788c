#include "fit/sweep/subject.h"

#include "base/error.h"
#include "base/memory.h"
#include "image/metrics.h"
#include "image/shape.h"

#include <math.h>

static bool copy_finite(dp_image *to, const dp_image *shape, const float *pixels) {
    *to = *shape;
    to->pixels = dp_alloc(dp_image_values(to), sizeof(float));
    for (size_t i = 0; to->pixels && i < dp_image_values(to); i++)
        to->pixels[i] = isfinite(pixels[i]) ? pixels[i] : NAN;
    return to->pixels;
}

static dp_status add_clipped_noise(dp_image *image, bool eight_bit, double sigma, dp_error *error) {
    dp_range kept = dp_range_of(image);
    if (eight_bit || (kept.lowest >= 0 && kept.highest <= 1))
        kept = (dp_range){0, eight_bit ? 255 : 1};
    dp_stack stack = {
        1, image->height, image->width, image->channels, image->pixels, image->pixels};
    dp_scan scan = dp_stack_scan(&stack);
    scan.lowest = (float)kept.lowest;
    scan.highest = (float)kept.highest;
    return dp_add_scan_noise(&scan, sigma, 0, error);
}

dp_status dp_subject_prepare(dp_subject *subject, const dp_sweep_image *source,
                             const dp_sweep_options *options, dp_error *error) {
    const dp_image *image = &source->image;
    dp_status status = dp_check_image(image, error);
    if (status != DP_OK)
        return status;
    if (options->sigma > 0 && source->truth)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "with a sigma the image is its own truth; give a sigma or a truth");
    const float *truth = options->sigma > 0 ? image->pixels : source->truth;
    if (options->prune && !truth)
        return dp_fail(error, DP_ERROR_ARGUMENT, "pruning ranks by PSNR; give a sigma or a truth");
    if (!copy_finite(&subject->noisy, image, image->pixels) ||
        (truth && !copy_finite(&subject->truth, image, truth)))
        return dp_fail_memory(error);
    dp_range range = dp_range_of(&subject->noisy);
    if (!(range.highest > range.lowest))
        return dp_fail(error, DP_ERROR_DATA, "an image is constant, so there is nothing to fit");

    if (truth)
        subject->data_range = source->eight_bit && options->data_range == 0
                                  ? 255
                                  : dp_data_range(&subject->truth, options->data_range);
    double sigma = 0;
    if (options->sigma > 0)
        status = add_clipped_noise(&subject->noisy, source->eight_bit, options->sigma, error);
    if (status == DP_OK)
        status = dp_estimate_noise(&subject->noisy, &sigma, NULL, error);
    subject->units = dp_choose_units(&subject->noisy, source->eight_bit, sigma);
    return status;
}

void dp_subject_release(dp_subject *subject) {
    dp_free(subject->noisy.pixels);
    dp_free(subject->truth.pixels);
}
