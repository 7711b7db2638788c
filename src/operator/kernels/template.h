/* Defines the dp_line_kernels named LINE_KERNELS. */
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "base/numbers.h"
#include "operator/lines.h"

#include <stdlib.h>

static const float LANES[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE vec gather(const float *line, ivec at) {
    vec values = {0};
    UNROLL for (int i = 0; i < VEC; i++) values[i] = line[at[i]];
    return values;
}

/* As gather, for indices below 2 VEC: a shuffle in registers is several times faster. */
INLINE vec pick(const float *line, ivec at) {
#if defined(__AVX512F__)
    return _mm512_permutex2var_ps(load(line), (__m512i)at, load(line + VEC));
#elif defined(__AVX2__)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(line), (__m256i)at),
                            _mm256_permutevar8x32_ps(load(line + VEC), (__m256i)at),
                            (vec)(at >= (int)VEC));
#else
    return gather(line, at);
#endif
}

/* Places on a line, split into whole and fractional parts. They rise or fall along the lanes. */
typedef struct places {
    ivec whole;
    vec fraction;
    int first;
    bool close;
} places;

/* Those further than `beyond` from the line stop there, among its zeros. */
INLINE places place(vec at, int count, int beyond) {
    at = -maximum(-maximum(at, splat((float)-beyond)), splat((float)(1 - count - beyond)));
    ivec whole = __builtin_convertvector(at + (float)beyond, ivec) - beyond;
    return (places){whole, at - __builtin_convertvector(whole, vec),
                    dp_min(whole[0], whole[VEC - 1]) - 1, /* rounding may break the order */
                    abs(whole[0] - whole[VEC - 1]) < DUO - 2};
}

INLINE vec fetch(const float *line, places at) {
    return at.close ? pick(line + at.first, at.whole - at.first) : gather(line, at.whole);
}

INLINE vec nearness(dp_line_map map, vec index, bool bent) {
    return bent ? 1 / (map.bend * index + map.depth) : splat(1);
}

INLINE vec follow(dp_line_map map, vec index, bool bent) {
    return (map.slope * index + map.start) * nearness(map, index, bent);
}

/* Lanes past the end repeat it, as a bent map may turn round out there. */
INLINE vec indices(int first, int count) {
    return -maximum(-(load(LANES) + (float)first), splat((float)(1 - count)));
}

INLINE void interpolate_as(dp_line_pair pair, bool bent, bool fading) {
    for (int i = 0; i < pair.count; i += VEC) {
        vec index = indices(i, pair.count);
        places at = place(follow(pair.map, index, bent), pair.source_count, 1);
        vec left = fetch(pair.source, at), right = fetch(pair.source + 1, at);
        vec weight = nearness(pair.map, index, fading);
        store(pair.sums + i,
              load(pair.sums + i) + weight * weight * (left + at.fraction * (right - left)));
    }
}

static bool is_bent(dp_line_map map) { return map.bend != 0 || map.depth != 1; }

static void interpolate(const dp_line_pair *pair, bool fading) {
    if (!is_bent(pair->map))
        interpolate_as(*pair, false, false);
    else if (fading)
        interpolate_as(*pair, true, true);
    else
        interpolate_as(*pair, true, false);
}

INLINE void spread_as(dp_line_pair pair, dp_line_map back, int reach, bool bent) {
    for (int i = 0; i < pair.count; i += VEC) {
        vec index = indices(i, pair.count), sum = load(pair.sums + i);
        places at = place(follow(pair.map, index, bent), pair.source_count, reach + 1);
        for (int tap = 1 - reach; tap <= reach; tap++) {
            vec miss = follow(back, __builtin_convertvector(at.whole + tap, vec), bent) - index;
            vec weight = 1 - maximum(miss, -miss);
            sum += where_positive(weight, weight, splat(0)) * fetch(pair.source + tap, at);
        }
        store(pair.sums + i, sum);
    }
}

static void spread(const dp_line_pair *pair, dp_line_map back, int reach) {
    if (reach == 1 && !is_bent(pair->map) && !is_bent(back))
        spread_as(*pair, back, 1, false);
    else
        spread_as(*pair, back, reach, true);
}

static void correlate(float *sums, int count, const float *source, const float *taps, int length) {
    enum { CHAINS = 4 };
    for (int i = 0; i < count; i += CHAINS * VEC) {
        vec sum[CHAINS];
        UNROLL for (int j = 0; j < CHAINS; j++) sum[j] = load(sums + i + j * VEC);
        for (int k = 0; k < length; k++)
            UNROLL for (int j = 0; j < CHAINS; j++) sum[j] +=
                taps[k] * load(source + i + k + j * VEC);
        UNROLL for (int j = 0; j < CHAINS; j++) store(sums + i + j * VEC, sum[j]);
    }
}

const dp_line_kernels LINE_KERNELS = {interpolate, spread, correlate};
