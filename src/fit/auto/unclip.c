#include "fit/auto/unclip.h"

#include "base/error.h"
#include "base/memory.h"
#include "image/blur.h"
#include "image/shape.h"

#include <math.h>

/* Both in deviations: how far a clipped value lay beyond the limit, given how far inside it the
 * mean of the clipped values around it is. The formulas are fits to the normal distribution's. */
static float expected_loss(float clipped_mean) {
    float true_mean = clipped_mean > 0.4F ? clipped_mean - 0.16F / clipped_mean : 0;
    return 0.8F / (1 + 0.55F * true_mean);
}

dp_status dp_unclip(dp_image *image, const dp_noise *noise, dp_error *error) {
    dp_noise_summary summary = dp_noise_summarize(noise);
    if (isinf(summary.lowest) && isinf(summary.highest))
        return DP_OK;
    int channels = image->channels, count = image->width * channels;
    float *means = dp_alloc(dp_image_values(image) + count + 4 * (size_t)channels, sizeof *means);
    if (!means)
        return dp_fail_memory(error);
    float *levels = means + dp_image_values(image);
    dp_blur(image, means, levels);
    for (int y = 0; y < image->height; y++) {
        float *values = image->pixels + (size_t)y * count, *mean = means + (size_t)y * count;
        dp_noise_levels(noise, (dp_window){y, 0, 1, image->width}, mean, levels);
        for (int i = 0; i < count; i++) {
            if (values[i] != summary.lowest && values[i] != summary.highest)
                continue;
            float level = levels[i / channels], outwards = values[i] == summary.lowest ? -1 : 1;
            values[i] += outwards * level * expected_loss(fabsf(mean[i] - values[i]) / level);
        }
    }
    dp_free(means);
    return DP_OK;
}
