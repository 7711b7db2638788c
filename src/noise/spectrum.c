/* Finds the spectrum of coloured noise: by ring, by direction, and whether it has streaks. */
#include "noise/model.h"

#include <float.h>
#include <string.h>

enum { FIRST_DIRECTIONAL = 2 }; /* the rings inside this one have too few bins */

void dp_white_spectrum(dp_noise_kind *kind) {
    kind->coloured = kind->streaky = false;
    for (int ring = 0; ring < DP_RINGS; ring++) {
        kind->rings[ring] = 1;
        kind->gauges[ring] = ring >= 6;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            kind->polar[d][ring] = 1;
    }
}

int dp_rings_in_band(const dp_noise_kind *kind) {
    float peak = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        peak = fmaxf(peak, kind->rings[ring]);
    int end = DP_RINGS;
    while (end > 4 && kind->rings[end - 1] < 0.015F * peak)
        end--;
    return end;
}

bool dp_tells_directions(const dp_noise_kind *kind, int ring) {
    int last = DP_RINGS - 1;
    while (last > FIRST_DIRECTIONAL + 1 && !kind->gauges[last])
        last--;
    return ring >= FIRST_DIRECTIONAL && ring <= last;
}

static void scale_to_mean_1(const dp_analyser *analyser, float *rings) {
    float mean = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        mean += rings[ring] * analyser->ring_count[ring] / (DP_PATCH_PIXELS - 1);
    for (int ring = 0; ring < DP_RINGS; ring++)
        rings[ring] = fmaxf(rings[ring] / mean, 1e-6F);
}

void dp_find_rings(const dp_survey *survey, const float *weights, float *rings) {
    float power[DP_BINS];
    dp_survey_sum_power(survey, weights, power);
    dp_average_rings(&survey->analyser, power, rings);
    scale_to_mean_1(&survey->analyser, rings);
}

/* Towards zero frequency filtered noise levels off like a Gaussian, and CT's falls further, for its
 * ramp filter. What rises above that in the first rings is structure. */
static void cut_structure(const dp_analyser *analyser, bool ramp, float *rings) {
    const float *radii = analyser->ring_radius;
    float exponent = ramp ? 1 : 0, logs[DP_RINGS];
    for (int ring = 0; ring < DP_RINGS; ring++)
        logs[ring] = logf(rings[ring]) - exponent * logf(radii[ring]);
    for (int ring = ramp ? 2 : 1; ring >= 0; ring--) {
        /* At the lowest frequencies every CT kernel is the bare ramp. */
        float slope = ramp && ring == 0 ? 0 : fmaxf(logs[ring + 1] - logs[ring + 2], 0);
        float nearer = (radii[ring] + radii[ring + 1]) / (radii[ring + 1] + radii[ring + 2]);
        logs[ring] = fminf(logs[ring], logs[ring + 1] + slope * nearer);
        rings[ring] = expf(logs[ring]) * powf(radii[ring], exponent);
    }
    scale_to_mean_1(analyser, rings);
}

/* Reads the level in the half of the band where the rest of the image adds least to the noise. */
static void choose_gauges(const dp_survey *survey, dp_noise_kind *kind) {
    float *weights = survey->maps[0], rings[DP_RINGS], left = 0;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        weights[i] = reading->trust > 0 ? 1 / (reading->probe + reading->gauge) : 0;
    }
    dp_find_rings(survey, weights, rings);
    int end = dp_rings_in_band(kind);
    for (int ring = 0; ring < DP_RINGS; ring++) {
        kind->gauges[ring] = false;
        rings[ring] /= kind->rings[ring];
        left += ring < end ? survey->analyser.ring_count[ring] : 0;
    }
    for (left *= 0.45F; left > 0;) {
        int best = 0;
        for (int ring = 1; ring < end; ring++)
            if (!kind->gauges[ring] && (best == 0 || rings[ring] < rings[best]))
                best = ring;
        kind->gauges[best] = true;
        left -= survey->analyser.ring_count[best];
    }
}

/* Whether the chosen patches favour the same directions as the next that do not overlap them. */
static bool has_streaks(const dp_survey *survey, const float *chosen) {
    int columns = survey->grid.columns;
    int apart =
        (int)ceilf((float)((DP_PATCH - 2) * survey->grid.spacing) / survey->grid.column_step);
    double agreement = 0, total = 0;
    for (int i = 0; i < survey->count; i++) {
        if (i % columns + apart >= columns || chosen[i] == 0)
            continue;
        const dp_reading *a = &survey->readings[i], *b = &survey->readings[i + apart];
        double weight = pow((double)a->trust * b->trust, 2);
        for (int d = 0; d < DP_DIRECTIONS; d++)
            agreement += weight * (a->directions[d] - 1) * (b->directions[d] - 1) / DP_DIRECTIONS;
        total += weight;
    }
    return agreement > 0.06 * total;
}

static void find_polar(const dp_survey *survey, const float *weights, dp_noise_kind *kind) {
    const dp_analyser *analyser = &survey->analyser;
    float power[DP_BINS], rings[DP_RINGS];
    dp_survey_sum_power(survey, weights, power);
    dp_average_rings(analyser, power, rings);
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        float sum[DP_RINGS] = {0}, count[DP_RINGS] = {0};
        for (int bin = 0; bin < DP_BINS; bin++) {
            float share = analyser->count[bin] * analyser->direction[d][bin];
            sum[analyser->ring[bin]] += share * power[bin] / (rings[analyser->ring[bin]] + FLT_MIN);
            count[analyser->ring[bin]] += share;
        }
        for (int ring = 0; ring < DP_RINGS; ring++) {
            int from = dp_max(ring, FIRST_DIRECTIONAL);
            kind->polar[d][ring] = (sum[from] + 0.1F) / (count[from] + 0.1F);
        }
    }
}

static void adopt_rings(const dp_survey *survey, const float *rings, dp_noise_kind *kind) {
    memcpy(kind->rings, rings, sizeof kind->rings);
    cut_structure(&survey->analyser, kind->streaky, kind->rings);
    choose_gauges(survey, kind);
    dp_take_readings(survey, kind);
}

/* The variance over directions of a patch's neighbourhood: near 0 for most texture. */
static float anisotropy(const dp_survey *survey, int patch) {
    int neighbours[9], count = dp_survey_neighbours(survey, patch, neighbours);
    float pooled[DP_DIRECTIONS] = {0}, variance = 0;
    for (int k = 0; k < count; k++)
        dp_add_scaled(pooled, survey->readings[neighbours[k]].directions, 1 / (float)count,
                      DP_DIRECTIONS);
    for (int d = 0; d < DP_DIRECTIONS; d++)
        variance += (pooled[d] - 1) * (pooled[d] - 1) / DP_DIRECTIONS;
    return variance;
}

/* In CT the quietest patches are air, so move on to all in the object that look like noise.
 * Scanners smooth the noisiest rays, so strong Gaussian streaks may tilt further than the rest. */
static void weigh_object(const dp_survey *survey, const float *object, float *weights) {
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        weights[i] = 0;
        if (reading->trust == 0)
            continue;
        float allowed = 1;
        if (object[i] == 1 && fminf(reading->slope_normality, reading->normality) > 0.95F)
            allowed = fminf(fmaxf(4 * anisotropy(survey, i), 1), 5);
        float trust = allowed > 1 ? dp_trust_in_tilt(reading->probe / allowed, reading->gauge)
                                  : reading->trust;
        weights[i] = object[i] * trust *
                     dp_trust_in_tilt(reading->pooled_probe / allowed, reading->pooled_gauge) /
                     (reading->probe + reading->gauge);
    }
}

void dp_find_spectrum(const dp_survey *survey, const float *object, dp_noise_kind *kind) {
    enum { ROUNDS = 2 };
    float *weights = survey->maps[1], rings[DP_RINGS] = {0};
    dp_white_spectrum(kind);
    dp_take_readings(survey, kind);
    dp_judge_colour(survey, object, kind, weights, rings);
    if (!kind->coloured)
        return;
    adopt_rings(survey, rings, kind);
    /* A picture's edges agree on directions too, but it has colours or strong low frequencies. */
    kind->streaky =
        survey->image->channels == 1 && rings[0] < 2 * rings[1] && has_streaks(survey, weights);
    for (int round = 0; round < ROUNDS; round++) {
        if (kind->streaky)
            weigh_object(survey, object, weights);
        else
            dp_choose_quiet(survey, NULL, DP_QUIET_SHARE, weights);
        dp_find_rings(survey, weights, rings);
        adopt_rings(survey, rings, kind);
    }
    find_polar(survey, weights, kind);
}
