#include "fit/paper/units.h"

#include "image/shape.h"

#include <math.h>

dp_range dp_range_of(const dp_image *image) {
    dp_range r = {INFINITY, -INFINITY};
    for (size_t i = 0; i < dp_image_values(image); i++) {
        r.lowest = image->pixels[i] < r.lowest ? image->pixels[i] : r.lowest;
        r.highest = image->pixels[i] > r.highest ? image->pixels[i] : r.highest;
    }
    return r;
}

dp_units dp_choose_units(const dp_image *image, bool eight_bit, double sigma) {
    if (eight_bit)
        return (dp_units){0, 255};
    dp_range r = dp_range_of(image);
    double spread = r.highest - r.lowest, margin = 0.01 + 6 * fmin(sigma, 0.5);
    if (!(spread > 0) || (r.lowest >= -margin && r.highest <= 1 + margin && spread > 0.25))
        return (dp_units){0, 1};
    return (dp_units){r.lowest - spread / 18, spread / 0.9};
}
