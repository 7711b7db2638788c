/* Cuts one side of an image into overlapping tiles of equal size, and blends them without a seam.
 */
#pragma once

#include "base/numbers.h"

#include <stdint.h>

typedef struct dp_tile_axis {
    int length, size, count;
} dp_tile_axis;

static inline dp_tile_axis dp_cut_axis(int length, int largest) {
    if (length <= largest)
        return (dp_tile_axis){length, length, 1};
    int overlap = dp_min(largest / 4, 64);
    int count = dp_ceil_div(length - overlap, largest - overlap);
    int size = dp_ceil_div(length - overlap, count) + overlap;
    /* The network works in multiples of 32 anyway. */
    return (dp_tile_axis){length, dp_min(dp_round_up(size, 32), largest), count};
}

static inline int dp_tile_start(dp_tile_axis axis, int index) {
    return index ? (int)((int64_t)index * (axis.length - axis.size) / (axis.count - 1)) : 0;
}

/* The share of tile `index` in pixel `at` of the image. A tile counts by the square of the distance
 * to its nearer end, and the shares add up to 1. */
static inline float dp_tile_share(dp_tile_axis axis, int index, int at) {
    float own = 0, total = 0;
    for (int i = dp_max(index - 2, 0); i <= index + 2 && i < axis.count; i++) {
        int offset = at - dp_tile_start(axis, i);
        float depth = (float)dp_max(dp_min(offset + 1, axis.size - offset), 0);
        own = i == index ? depth * depth : own;
        total += depth * depth;
    }
    return own / total;
}
