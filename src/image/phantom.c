/* The Shepp-Logan head phantom, with Toft's higher contrast. */
#include "base/numbers.h"
#include "image/shape.h"

#include <math.h>
#include <string.h>

typedef struct ellipse {
    float tenths; /* of the full range, so that overlapping ellipses sum exactly */
    double half_width, half_height, x, y, degrees;
} ellipse;

static const ellipse ELLIPSES[] = {
    {10, 0.69, 0.92, 0, 0, 0},       {-8, 0.6624, 0.874, 0, -0.0184, 0},
    {-2, 0.11, 0.31, 0.22, 0, -18},  {-2, 0.16, 0.41, -0.22, 0, 18},
    {1, 0.21, 0.25, 0, 0.35, 0},     {1, 0.046, 0.046, 0, 0.1, 0},
    {1, 0.046, 0.046, 0, -0.1, 0},   {1, 0.046, 0.023, -0.08, -0.605, 0},
    {1, 0.023, 0.023, 0, -0.606, 0}, {1, 0.023, 0.046, 0.06, -0.605, 0},
};

/* Of a pixel's centre, from -1 to 1. */
static double coordinate(int index, int size) { return (2.0 * index + 1) / size - 1; }

static void add_ellipse(const ellipse *e, int size, float *pixels) {
    double cosine = cos(e->degrees * DP_PI / 180), sine = sin(e->degrees * DP_PI / 180);
    for (int row = 0; row < size; row++) {
        double y = -coordinate(row, size) - e->y;
        if (fabs(y) > fmax(e->half_width, e->half_height))
            continue;
        for (int column = 0; column < size; column++) {
            double x = coordinate(column, size) - e->x;
            double u = (x * cosine + y * sine) / e->half_width;
            double v = (y * cosine - x * sine) / e->half_height;
            if (u * u + v * v <= 1)
                pixels[(size_t)row * size + column] += e->tenths;
        }
    }
}

dp_status dp_phantom(int size, float *pixels, dp_error *error) {
    dp_image image = {size, size, 1, pixels};
    dp_status status = dp_check_image(&image, error);
    if (status)
        return status;
    size_t count = dp_image_values(&image);
    memset(pixels, 0, count * sizeof *pixels);
    for (int i = 0; i < DP_COUNT(ELLIPSES); i++)
        add_ellipse(&ELLIPSES[i], size, pixels);
    for (size_t i = 0; i < count; i++)
        pixels[i] /= 10;
    return DP_OK;
}
