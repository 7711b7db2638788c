/* Finds the noise's spectrum. On a logarithmic scale, texture over white noise falls in a convex
 * curve to a floor. Noise that went through a filter (a CT kernel, a detector's blur, resampling)
 * has a shoulder instead. Only a shoulder in the quietest patches counts as evidence of colour. */
#include "noise/model.h"

#include <float.h>
#include <string.h>

void dp_white_spectrum(dp_noise_kind *kind) {
    kind->filtered = kind->streaky = false;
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

static void scale_to_mean_1(const dp_analyser *analyser, float *rings) {
    float mean = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        mean += rings[ring] * analyser->ring_count[ring] / (DP_PATCH_PIXELS - 1);
    for (int ring = 0; ring < DP_RINGS; ring++)
        rings[ring] = fmaxf(rings[ring] / mean, 1e-6F);
}

static void find_rings(const dp_survey *survey, const float *weights, float *rings) {
    float power[DP_BINS];
    dp_survey_sum_power(survey, weights, power);
    dp_average_rings(&survey->analyser, power, rings);
    scale_to_mean_1(&survey->analyser, rings);
}

/* How far the logarithmic spectrum rises over any of its chords. */
static float shoulder_height(const float *rings) {
    float height = 0;
    for (int ring = 1; ring < DP_RINGS - 1; ring++)
        for (int a = 0; a < ring; a++)
            for (int b = ring + 1; b < DP_RINGS; b++) {
                float along = (float)(ring - a) / (float)(b - a);
                float above = logf(rings[ring] / rings[a]) - along * logf(rings[b] / rings[a]);
                height = fmaxf(above, height);
            }
    return height;
}

/* Towards zero frequency filtered noise levels off, and CT's falls in proportion to the frequency.
 * What rises above that is structure. */
static void cut_structure(const dp_analyser *analyser, bool ramp, float *rings) {
    const float *radii = analyser->ring_radius;
    float power = ramp ? 1 : 0, logs[DP_RINGS];
    for (int ring = 0; ring < DP_RINGS; ring++)
        logs[ring] = logf(rings[ring]) - power * logf(radii[ring]);
    for (int ring = (int)1; ring >= 0; ring--) {
        float slope = fmaxf(logs[ring + 1] - logs[ring + 2], 0);
        float allowed =
            slope * (radii[ring] + radii[ring + 1]) / (radii[ring + 1] + radii[ring + 2]);
        logs[ring] = fminf(logs[ring], logs[ring + 1] + allowed);
        rings[ring] = expf(logs[ring]) * powf(radii[ring], power);
    }
    scale_to_mean_1(analyser, rings);
}

/* Weighs the quietest eighth of the patches alike, and returns how many they are. */
static int choose_quiet(const dp_survey *survey, const float *loudness, float share,
                        float *weights) {
    float most = dp_survey_quantile(survey, loudness, share);
    int count = 0;
    for (int i = 0; i < survey->count; i++) {
        weights[i] = loudness[i] <= most ? 1 / loudness[i] : 0;
        count += weights[i] > 0;
    }
    return count;
}

/* Blur, resampling and JPEG give a clean picture a shoulder too, but leave its detail uneven.
 * Overwrites `chosen`. */
static bool is_gaussian(const dp_survey *survey, float *chosen) {
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        chosen[i] = chosen[i] > 0 ? (reading->normality + reading->slope_normality) / 2 : NAN;
    }
    return dp_survey_quantile(survey, chosen, 0.5F) > 0.955F;
}

/* Leaves the quietest patches' spectrum in `rings`. A mild blur makes no clear shoulder, but it
 * tilts the spectrum over a wide area of one loudness, which texture seldom does. */
static bool is_filtered(const dp_survey *survey, const float *object, float share, float *rings) {
    float *loudness = survey->maps[0], *weights = survey->maps[1];
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        bool counts = reading->trust > 0 && (!object || (object[i] == 1 && reading->kept > 0.8F));
        loudness[i] = counts ? reading->pooled_probe + reading->pooled_gauge : NAN;
    }
    int chosen = choose_quiet(survey, loudness, share, weights);
    if (chosen == 0)
        return false;
    float quiet = dp_survey_independent(survey, (float)chosen);
    find_rings(survey, weights, rings);
    float doubt = 1.2F / sqrtf(quiet), range = logf(dp_survey_quantile(survey, loudness, 0.25F) /
                                                    dp_survey_quantile(survey, loudness, 0.04F));
    float fall = logf(rings[0] / rings[3]),
          tilt = logf((rings[3] + rings[4]) / (rings[7] + rings[8]));
    bool plateau = range < 0.45F && quiet > 20;
    /* The more the low frequencies rise, the more it is like a picture, and the more proof it
     * takes. */
    float suspicion = plateau || rings[0] < 1.3F * rings[1] ? 0 : 0.25F * fmaxf(fall, 0);
    bool shoulder =
        shoulder_height(rings) > 0.33F + doubt + suspicion && (fall < 2.2F || suspicion == 0);
    bool mild_blur = plateau && tilt > 0.25F + doubt && fall < tilt;
    return (shoulder || mild_blur) && is_gaussian(survey, weights);
}

/* Reads the level in the half of the band where the rest of the image adds least to the noise. */
static void choose_gauges(const dp_survey *survey, dp_noise_kind *kind) {
    float *weights = survey->maps[0], rings[DP_RINGS], left = 0;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        weights[i] = reading->trust > 0 ? 1 / (reading->probe + reading->gauge) : 0;
    }
    find_rings(survey, weights, rings);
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

/* Whether patches that look like noise, and do not overlap, favour the same directions. */
static bool has_streaks(const dp_survey *survey) {
    int columns = survey->grid.columns;
    int apart =
        (int)ceilf((float)((DP_PATCH - 2) * survey->grid.spacing) / survey->grid.column_step);
    double agreement = 0, total = 0;
    for (int i = 0; i < survey->count; i++) {
        if (i % columns + apart >= columns)
            continue;
        const dp_reading *a = &survey->readings[i], *b = &survey->readings[i + apart];
        double weight = pow((double)a->trust * b->trust, 2);
        for (int d = 0; d < DP_DIRECTIONS; d++)
            agreement += weight * (a->directions[d] - 1) * (b->directions[d] - 1) / DP_DIRECTIONS;
        total += weight;
    }
    return agreement > 0.04F * total;
}

static void find_polar(const dp_survey *survey, const float *weights, dp_noise_kind *kind) {
    enum { FIRST = 2 }; /* the rings inside this one have too few bins to tell directions */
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
            int from = dp_max(ring, FIRST);
            kind->polar[d][ring] = (sum[from] + 0.1F) / (count[from] + 0.1F);
        }
    }
}

void dp_find_spectrum(const dp_survey *survey, const float *object, dp_noise_kind *kind) {
    float *weights = survey->maps[1], rings[DP_RINGS];
    dp_white_spectrum(kind);
    dp_take_readings(survey, kind);
    kind->filtered = is_filtered(survey, NULL, 0.125F, rings);
    float high = 0;
    for (int ring = 4; ring < DP_RINGS; ring++)
        high += rings[ring] * survey->analyser.ring_count[ring] / (DP_PATCH_PIXELS - 1);
    kind->too_smooth = high < (kind->filtered ? 0.025F : 0.1F);
    kind->filtered = kind->filtered || is_filtered(survey, object, 0.125F, rings) ||
                     is_filtered(survey, object, 0.04F, rings);
    if (!kind->filtered)
        return;

    /* The quietest patches are often air. Move on to all that look like noise, in the object. */
    for (int round = 0;; round++) {
        memcpy(kind->rings, rings, sizeof rings);
        cut_structure(&survey->analyser, kind->streaky, kind->rings);
        choose_gauges(survey, kind);
        dp_take_readings(survey, kind);
        if (round == (int)2)
            break;
        if (round == 0)
            kind->streaky =
                survey->image->channels == 1 && rings[0] < 2 * rings[1] && has_streaks(survey);
        if (!kind->streaky && 1) {
            for (int i = 0; i < survey->count; i++)
                survey->maps[0][i] =
                    survey->readings[i].trust > 0
                        ? survey->readings[i].pooled_probe + survey->readings[i].pooled_gauge
                        : NAN;
            choose_quiet(survey, survey->maps[0], 0.125F, weights);
            find_rings(survey, weights, rings);
            continue;
        }
        for (int i = 0; i < survey->count; i++) {
            const dp_reading *reading = &survey->readings[i];
            float trust =
                reading->trust * dp_trust_in_tilt(reading->pooled_probe, reading->pooled_gauge);
            weights[i] = trust > 0 ? object[i] * trust / (reading->probe + reading->gauge) : 0;
        }
        find_rings(survey, weights, rings);
    }
    find_polar(survey, weights, kind);
}
