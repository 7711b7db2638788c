#include "image/shape.h"

#include "base/error.h"

dp_status dp_check_shape(int slices, int height, int width, int channels, dp_error *error) {
    if (slices < 1 || height < 1 || width < 1)
        return dp_fail(error, DP_ERROR_ARGUMENT, "the image is empty (%d x %d x %d)", slices,
                       height, width);
    if (channels != 1 && channels != 3)
        return dp_fail(error, DP_ERROR_ARGUMENT, "the image has %d channels; give 1 or 3",
                       channels);
    if (height > DP_MAX_SIDE || width > DP_MAX_SIDE ||
        (int64_t)height * width > DP_MAX_SLICE_PIXELS)
        return dp_fail(error, DP_ERROR_LIMIT,
                       "%d x %d is past the limit of %d pixels a side and %d a slice; crop it",
                       height, width, DP_MAX_SIDE, DP_MAX_SLICE_PIXELS);
    if (slices > DP_MAX_SLICES)
        return dp_fail(error, DP_ERROR_LIMIT, "%d slices are past the limit of %d; split the scan",
                       slices, DP_MAX_SLICES);
    return DP_OK;
}

dp_status dp_check_image(const dp_image *image, dp_error *error) {
    if (!image || !image->pixels)
        return dp_fail(error, DP_ERROR_ARGUMENT, "the image or its pixels are NULL");
    return dp_check_shape(1, image->height, image->width, image->channels, error);
}
