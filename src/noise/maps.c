/* Smooths the patches' readings into maps of the level and of the streaks' directions. */
#include "noise/model.h"

#include <float.h>

/* Deviations of the smoothing, in patches. */
static const float LEVEL_REACH = 1.2F, DIRECTION_REACH = 1.5F, SURROUNDINGS_REACH = 6;

/* Blurs with a little of a wider blur and of the mean, which take over where weights are small. */
static void spread(const dp_survey *survey, float *map, float reach) {
    float *wide = survey->maps[0];
    double mean = 0;
    for (int i = 0; i < survey->count; i++)
        mean += wide[i] = map[i];
    dp_survey_blur(survey, map, reach);
    dp_survey_blur(survey, wide, 3 * reach);
    float everywhere = (float)(0.003 * mean / survey->count);
    for (int i = 0; i < survey->count; i++)
        map[i] += 0.03F * wide[i] + everywhere;
}

/* The weighted mean of `values` around each patch. Destroys `weights`; `result` may be `values`. */
static void local_mean(const dp_survey *survey, const float *values, float *weights, float reach,
                       float *result) {
    for (int i = 0; i < survey->count; i++)
        result[i] = weights[i] * values[i];
    spread(survey, result, reach);
    spread(survey, weights, reach);
    for (int i = 0; i < survey->count; i++)
        result[i] /= weights[i];
}

/* The gauge, less the structure that the probe says is in it. */
static float log_variance(const dp_reading *reading) {
    if (reading->trust == 0)
        return 0;
    float tilt = logf(reading->probe / reading->gauge);
    return logf(reading->gauge) - 0.1F * fmaxf(tilt, 0) - 0.3F * fmaxf(tilt - 0.7F, 0);
}

void dp_fit_map(const dp_survey *survey, const float *object, float *variances) {
    enum { ROUNDS = 3 };
    const float outlier = 0.4F, highest_peak = 0.4F; /* as logarithms of the variance */
    const float bias = 1.07F; /* of the logarithms and discounts, on noise alone */
    float *weights = survey->maps[1], *logs = survey->maps[2], *map = variances;
    for (int i = 0; i < survey->count; i++)
        map[i] = logs[i] = log_variance(&survey->readings[i]);
    /* Structure only adds, so only patches above the map can be outliers. */
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < survey->count; i++) {
            float above = logs[i] > map[i] ? (logs[i] - map[i]) / outlier : 0;
            weights[i] = survey->readings[i].trust / (1 + above * above * above * above);
        }
        local_mean(survey, logs, weights, LEVEL_REACH, map);
    }
    /* In CT each ray's noise spreads along the whole ray, so a sharp peak is texture. */
    for (int i = 0; i < survey->count; i++)
        weights[i] = survey->readings[i].trust * object[i];
    float *surroundings = logs;
    local_mean(survey, map, weights, SURROUNDINGS_REACH, surroundings);
    for (int i = 0; i < survey->count; i++) {
        variances[i] = bias * expf(fminf(map[i], surroundings[i] + highest_peak));
        if (survey->readings[i].trust > 0)
            variances[i] = fminf(variances[i], 1.3F * survey->readings[i].pooled_gauge);
    }
}

/* A direction's share of the variance at each patch, up to a factor common to all directions. */
static void map_direction(const dp_survey *survey, const dp_noise_kind *kind, int direction,
                          float *shares) {
    float typical = 0, bins = 0;
    for (int ring = 0; ring < DP_RINGS; ring++) {
        float count = dp_tells_directions(kind, ring) ? survey->analyser.ring_count[ring] : 0;
        typical += kind->polar[direction][ring] * count;
        bins += count;
    }
    for (int i = 0; i < survey->count; i++)
        shares[i] = survey->readings[i].trust * survey->readings[i].directions[direction];
    spread(survey, shares, DIRECTION_REACH);
    /* The power of 1.5 undoes the blur in angle that so small a patch brings. */
    for (int i = 0; i < survey->count; i++)
        shares[i] *= sqrtf(shares[i]) * kind->shares[direction] * bins / typical;
}

void dp_find_amplitudes(const dp_survey *survey, dp_noise *noise) {
    float *shares = survey->maps[1];
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        if (noise->kind.streaky)
            map_direction(survey, &noise->kind, d, shares);
        for (int i = 0; i < survey->count; i++)
            noise->amplitudes[i * DP_DIRECTIONS + d] =
                noise->kind.streaky ? shares[i] + FLT_MIN : noise->kind.shares[d];
    }
    for (int i = 0; i < survey->count; i++) {
        float *amplitudes = &noise->amplitudes[i * DP_DIRECTIONS], sum = 0;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            sum += amplitudes[d];
        for (int d = 0; d < DP_DIRECTIONS; d++)
            amplitudes[d] = sqrtf(amplitudes[d] / sum);
    }
}
