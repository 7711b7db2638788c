#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "image/shape.h"

#include <math.h>

/* Keeps this noise independent of what a fit draws from the same seed. */
static const uint64_t STREAM = 0x6164646564U;

dp_status dp_add_noise(dp_image *image, double sigma, uint64_t seed, dp_error *error) {
    dp_status status = dp_check_image(image, error);
    if (status)
        return status;
    if (!(sigma >= 0 && isfinite(sigma)))
        return dp_fail(error, DP_ERROR_ARGUMENT, "sigma must be 0 or more, not %g", sigma);
    uint64_t key = dp_random(seed, STREAM);
    size_t count = dp_image_values(image);
    for (size_t i = 0; i < count; i++)
        image->pixels[i] += (float)sigma * dp_normal(key, (uint32_t)i);
    return DP_OK;
}

static void clip(dp_image *image, float lowest, float highest) {
    size_t count = dp_image_values(image);
    for (size_t i = 0; i < count; i++)
        if (isfinite(image->pixels[i]))
            image->pixels[i] = fminf(fmaxf(image->pixels[i], lowest), highest);
}

dp_status dp_add_scan_noise(const dp_scan *scan, double sigma, uint64_t seed, dp_error *error) {
    dp_status status =
        dp_check_shape(scan->slices, scan->height, scan->width, scan->channels, error);
    if (status)
        return status;
    dp_image slice = {scan->height, scan->width, scan->channels, NULL};
    slice.pixels = dp_alloc(dp_image_values(&slice), sizeof(float));
    if (!slice.pixels)
        return dp_fail_memory(error);
    for (int z = 0; z < scan->slices && !status; z++) {
        status = scan->read(scan->context, z, slice.pixels, error);
        if (!status)
            status = dp_add_noise(&slice, sigma, seed + z * DP_SEEDS_PER_SLICE, error);
        if (!status && scan->lowest < scan->highest)
            clip(&slice, scan->lowest, scan->highest);
        if (!status)
            status = scan->write(scan->context, z, slice.pixels, error);
    }
    dp_free(slice.pixels);
    return status;
}
