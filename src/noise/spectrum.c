/* Finds the noise's spectrum. On a logarithmic scale, texture over white noise falls in a convex
 * curve to a floor. Noise that went through a filter (a CT kernel, a detector's blur, resampling)
 * has a shoulder instead. Only a shoulder in the quietest patches counts as evidence of colour. */
#include "noise/model.h"

void dp_white_spectrum(dp_noise_kind *kind) {
    kind->filtered = kind->streaky = false;
    for (int ring = 0; ring < DP_RINGS; ring++) {
        kind->rings[ring] = 1;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            kind->polar[d][ring] = 1;
    }
}

static void sum_power(const dp_survey *survey, const float *weights, float *power) {
    for (int bin = 0; bin < DP_BINS; bin++)
        power[bin] = 0;
    for (int i = 0; i < survey->count; i++)
        if (weights[i] > 0)
            for (int bin = 0; bin < DP_BINS; bin++)
                power[bin] += weights[i] * survey->patches[i].power[bin];
}

static void scale_to_mean_1(const dp_analyser *analyser, float *rings) {
    float mean = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        mean += rings[ring] * analyser->ring_count[ring] / (DP_PATCH_PIXELS - 1);
    for (int ring = 0; ring < DP_RINGS; ring++)
        rings[ring] = fmaxf(rings[ring] / mean, 1e-6F);
}

static void average_rings(const dp_analyser *analyser, const float *power, float *rings) {
    for (int ring = 0; ring < DP_RINGS; ring++)
        rings[ring] = 0;
    for (int bin = 0; bin < DP_BINS; bin++) {
        int ring = analyser->ring[bin];
        rings[ring] += power[bin] * analyser->count[bin] / analyser->ring_count[ring];
    }
    scale_to_mean_1(analyser, rings);
}

/* The ring that stands highest over a chord of the logarithmic spectrum, and that height. */
static int find_shoulder(const float *rings, float *height) {
    int shoulder = 1;
    *height = 0;
    for (int ring = 1; ring < DP_RINGS - 1; ring++)
        for (int a = 0; a < ring; a++)
            for (int b = ring + 1; b < DP_RINGS; b++) {
                float along = (float)(ring - a) / (float)(b - a);
                float above = logf(rings[ring] / rings[a]) - along * logf(rings[b] / rings[a]);
                shoulder = above > *height ? ring : shoulder;
                *height = fmaxf(above, *height);
            }
    return shoulder;
}

/* From the shoulder down to zero frequency, filtered noise levels off. What rises is structure. */
static void cut_structure(const dp_analyser *analyser, float *rings) {
    float height;
    int shoulder = find_shoulder(rings, &height);
    float slope = logf(rings[shoulder] / rings[shoulder + 1]);
    for (int ring = shoulder - 1; ring >= 0; ring--) {
        float allowed = fmaxf(slope, 0) * ((float)ring + 1.5F) / ((float)ring + 2.5F);
        slope = fminf(logf(rings[ring] / rings[ring + 1]), allowed);
        rings[ring] = rings[ring + 1] * expf(slope);
    }
    scale_to_mean_1(analyser, rings);
}

/* Weighs the quietest eighth of the patches alike, and returns how many they are. */
static int choose_quiet(const dp_survey *survey, float *weights) {
    for (int i = 0; i < survey->count; i++)
        weights[i] = survey->patches[i].usable ? survey->readings[i].pooled_inner : NAN;
    float most = dp_survey_quantile(survey, weights, 0.125F);
    int count = 0;
    for (int i = 0; i < survey->count; i++) {
        weights[i] = weights[i] <= most ? 1 / survey->readings[i].pooled_inner : 0;
        count += weights[i] > 0;
    }
    return count;
}

static void find_polar(const dp_analyser *analyser, const float *power, dp_noise_kind *kind) {
    enum { FIRST = 2 }; /* the rings inside this one have too few bins to tell directions */
    float rings[DP_RINGS], total = 0;
    average_rings(analyser, power, rings);
    for (int bin = 0; bin < DP_BINS; bin++)
        total += power[bin] * analyser->count[bin] / (DP_PATCH_PIXELS - 1);
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        float sum[DP_RINGS] = {0}, count[DP_RINGS] = {0};
        for (int bin = 0; bin < DP_BINS; bin++) {
            float share = analyser->count[bin] * analyser->direction[d][bin];
            sum[analyser->ring[bin]] += share * power[bin] / (total * rings[analyser->ring[bin]]);
            count[analyser->ring[bin]] += share;
        }
        for (int ring = 0; ring < DP_RINGS; ring++) {
            int from = dp_max(ring, FIRST);
            kind->polar[d][ring] = (sum[from] + 0.1F) / (count[from] + 0.1F);
        }
    }
}

void dp_find_spectrum(const dp_survey *survey, const float *object, dp_noise_kind *kind) {
    const dp_analyser *analyser = &survey->analyser;
    float *weights = survey->maps[0], power[DP_BINS], rings[DP_RINGS], height;
    dp_white_spectrum(kind);
    dp_take_readings(survey, kind);
    float evidence = dp_survey_independent(survey, (float)choose_quiet(survey, weights));
    sum_power(survey, weights, power);
    average_rings(analyser, power, rings);
    find_shoulder(rings, &height);
    if (height < 0.4F + 1.2F / sqrtf(evidence))
        return;

    /* The quietest patches are often air. Move on to all that look like noise, in the object. */
    kind->filtered = true;
    for (int round = 0; round < 2; round++) {
        average_rings(analyser, power, kind->rings);
        cut_structure(analyser, kind->rings);
        dp_take_readings(survey, kind);
        for (int i = 0; i < survey->count; i++) {
            const dp_reading *reading = &survey->readings[i];
            float trust =
                reading->trust * dp_trust_in_tilt(reading->pooled_inner, reading->pooled_outer);
            weights[i] = trust > 0 ? object[i] * trust / (reading->inner + reading->outer) : 0;
        }
        sum_power(survey, weights, power);
    }
    average_rings(analyser, power, kind->rings);
    cut_structure(analyser, kind->rings);
    find_polar(analyser, power, kind);
    dp_take_readings(survey, kind);
    kind->streaky = true;
}
