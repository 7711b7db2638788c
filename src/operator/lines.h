/* The operators' inner loops, on lines of floats. Each is built once per instruction set. */
#pragma once

#include <deepprior.h>

/* A line that is read has this many zeros on either side, and one that is added to has this much
 * room after it, which the kernels may spoil. */
enum { DP_LINE_GUARD = 112, DP_LINE_MAX_REACH = 32 };

/* Index i stands at (slope i + start) / (bend i + depth) on another line. Without a bend, the
 * depth is 1. */
typedef struct dp_line_map {
    float slope, start, bend, depth;
} dp_line_map;

typedef struct dp_line_pair {
    float *sums;
    const float *source;
    int count, source_count;
    dp_line_map map; /* from the sums to the source */
} dp_line_pair;

typedef struct dp_line_kernels {
    /* Adds the source, interpolated linearly; if `fading`, over the square of the denominator. */
    void (*interpolate)(const dp_line_pair *pair, bool fading);
    /* The transpose of interpolating by `back`, which is the inverse of the pair's map. A source
     * value counts at most `reach` places from where the map points. */
    void (*spread)(const dp_line_pair *pair, dp_line_map back, int reach);
    /* sums[i] += the sum over k of taps[k] source[i + k] */
    void (*correlate)(float *sums, int count, const float *source, const float *taps, int length);
} dp_line_kernels;

extern const dp_line_kernels dp_lines_generic, dp_lines_avx2, dp_lines_avx512;

typedef struct dp_line_compute {
    const dp_line_kernels *kernels;
    const char *name;
    int threads;
} dp_line_compute;

/* `compute` may be NULL. */
dp_status dp_choose_lines(const dp_compute *compute, dp_line_compute *chosen, dp_error *error);

/* Guarded lines, one after another. */
typedef struct dp_lines {
    float *storage;
    int length;
} dp_lines;

static inline size_t dp_lines_size(int count, int length) {
    return (size_t)count * (length + DP_LINE_GUARD) + DP_LINE_GUARD;
}

static inline float *dp_line(dp_lines lines, int index) {
    return lines.storage + dp_lines_size(index, lines.length);
}
