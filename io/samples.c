#include "samples.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats assume little-endian");

static const struct {
    const char *name;
    char kind;
    size_t size;
} types[] = {
    [DP_BOOL] = {"bool", 'b', 1},
    [DP_UINT8] = {"uint8", 'u', 1},
    [DP_INT8] = {"int8", 'i', 1},
    [DP_UINT16] = {"uint16", 'u', 2},
    [DP_INT16] = {"int16", 'i', 2},
    [DP_UINT32] = {"uint32", 'u', 4},
    [DP_INT32] = {"int32", 'i', 4},
    [DP_UINT64] = {"uint64", 'u', 8},
    [DP_INT64] = {"int64", 'i', 8},
    [DP_FLOAT16] = {"float16", 'f', 2},
    [DP_FLOAT32] = {"float32", 'f', 4},
    [DP_FLOAT64] = {"float64", 'f', 8},
    [DP_LONG_DOUBLE] = {"longdouble", 'f', sizeof(long double)},
};

const char *dp_type_name(dp_type type) { return types[type].name; }
size_t dp_type_size(dp_type type) { return types[type].size; }
char dp_type_kind(dp_type type) { return types[type].kind; }
bool dp_type_is_signed(dp_type type) { return types[type].kind == 'i'; }

bool dp_find_type(char kind, size_t size, dp_type *type) {
    for (int t = 0; t < DP_COUNT(types); t++)
        if (types[t].kind == kind && types[t].size == size) {
            *type = (dp_type)t;
            return true;
        }
    return false;
}

void dp_type_range(dp_type type, int bits, double *lowest, double *highest) {
    if (dp_type_is_float(type)) {
        *lowest = -INFINITY;
        *highest = INFINITY;
        return;
    }
    if (bits == 0)
        bits = type == DP_BOOL ? 1 : 8 * (int)dp_type_size(type);
    double end = ldexp(1, bits - dp_type_is_signed(type));
    *lowest = dp_type_is_signed(type) ? -end : 0;
    *highest = floor(nextafter(end, 0)); /* end - 1 would round back up at 64 bits */
}

static double from_half(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(1024 + fraction, exponent - 25);
    return half >> 15 ? -size : size;
}

static uint16_t to_half(double value) {
    int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    double size = fmin(fabs(value), 65504);
    int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    /* The leading one, or a fraction that rounds up, carries into the exponent. */
    return sign | (((exponent + 14) << 10) + (int)rint(ldexp(size, 10 - exponent)));
}

#define PLAIN_TYPES(X)                                                                             \
    X(DP_UINT8, uint8_t)                                                                           \
    X(DP_INT8, int8_t)                                                                             \
    X(DP_UINT16, uint16_t)                                                                         \
    X(DP_INT16, int16_t)                                                                           \
    X(DP_UINT32, uint32_t)                                                                         \
    X(DP_INT32, int32_t)                                                                           \
    X(DP_UINT64, uint64_t)                                                                         \
    X(DP_INT64, int64_t)                                                                           \
    X(DP_FLOAT32, float)                                                                           \
    X(DP_FLOAT64, double)                                                                          \
    X(DP_LONG_DOUBLE, long double)

void dp_load_samples(dp_type type, const void *samples, size_t stride, size_t count,
                     double *values) {
#define LOAD(name, stored)                                                                         \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            values[i] = (double)((const stored *)samples)[i * stride];                             \
        break;
    switch (type) {
        PLAIN_TYPES(LOAD)
    case DP_BOOL:
        for (size_t i = 0; i < count; i++)
            values[i] = ((const uint8_t *)samples)[i * stride] != 0;
        break;
    case DP_FLOAT16:
        for (size_t i = 0; i < count; i++)
            values[i] = from_half(((const uint16_t *)samples)[i * stride]);
        break;
    }
}

void dp_store_samples(dp_type type, const double *values, size_t count, void *samples,
                      size_t stride) {
#define STORE(name, stored)                                                                        \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            ((stored *)samples)[i * stride] = (stored)values[i];                                   \
        break;
    switch (type) {
    case DP_BOOL:
        PLAIN_TYPES(STORE)
    case DP_FLOAT16:
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)samples)[i * stride] = to_half(values[i]);
        break;
    }
}

void dp_swap_bytes(void *samples, size_t count, size_t size) {
    uint8_t *bytes = samples;
    for (size_t i = 0; i < count; i++, bytes += size)
        for (size_t b = 0; b < size / 2; b++) {
            uint8_t first = bytes[b];
            bytes[b] = bytes[size - 1 - b];
            bytes[size - 1 - b] = first;
        }
}

void dp_interleave(const void *planar, size_t pixels, int channels, size_t size, void *samples) {
    for (int c = 0; c < channels; c++)
        for (size_t i = 0; i < pixels; i++)
            memcpy((char *)samples + (i * channels + c) * size,
                   (const char *)planar + (c * pixels + i) * size, size);
}
