/* Finds the noise's level. It is the quietest patches' level everywhere, unless louder patches
 * look like noise too: then it follows the signal, or the position, whichever fits them better. */
#include "noise/model.h"

enum { GROUPS = 12 };

typedef struct group {
    float variance, tilt, mean, evidence;
} group;

/* Reads the quietest patches among those whose means lie in a range. They are picked by one band
 * and measured in the other, so that picking does not bias the reading. */
static group read_group(const dp_survey *survey, float lowest, float highest) {
    float *keys = survey->maps[0];
    for (int i = 0; i < survey->count; i++) {
        const dp_patch *patch = &survey->patches[i];
        const dp_reading *reading = &survey->readings[i];
        bool member = patch->usable && patch->mean >= lowest && patch->mean <= highest;
        keys[i] = member ? sqrtf(reading->inner) * sqrtf(reading->pooled_inner) : NAN;
    }
    float most = 1.3F * dp_survey_quantile(survey, keys, 0.07F);
    double inner = 0, outer = 0, mean = 0, count = 0;
    for (int i = 0; i < survey->count; i++)
        if (keys[i] <= most) {
            inner += survey->readings[i].inner;
            outer += survey->readings[i].outer;
            mean += survey->patches[i].mean;
            count++;
        }
    if (count == 0)
        return (group){0};
    /* Structure that raises the inner band has raised the outer one too, though less. */
    double tilt = inner / outer, discount = tilt > 1 ? pow(tilt, -0.25F) : fmin(1.15 * tilt, 1);
    return (group){(float)(outer / count * discount), (float)tilt, (float)(mean / count),
                   dp_survey_independent(survey, (float)count)};
}

/* Linear between the groups, and level beyond them but for a fall towards the dark. */
static float interpolate_groups(const group *groups, int count, float signal) {
    int k = 1;
    while (k < count - 1 && groups[k].mean < signal)
        k++;
    const group *a = &groups[k - 1], *b = &groups[k];
    float along = fminf((signal - a->mean) / (b->mean - a->mean), 1);
    float variance = a->variance + along * (b->variance - a->variance);
    return along < 0 ? fmaxf(fminf(variance, a->variance), 0.25F * a->variance) : variance;
}

/* The factors are deviations in the survey's unit. Returns false without enough evidence. */
static bool fit_curve(const dp_survey *survey, dp_curve *curve) {
    float *means = survey->maps[0];
    for (int i = 0; i < survey->count; i++)
        means[i] = survey->patches[i].usable ? survey->patches[i].mean : NAN;
    float first = dp_survey_quantile(survey, means, 0.005F);
    float width = (dp_survey_quantile(survey, means, 0.995F) - first) / GROUPS;
    if (!(width > 0.1F * survey->unit))
        return false;

    group groups[GROUPS];
    int count = 0;
    for (int k = 0; k < GROUPS; k++) {
        group found = read_group(survey, first + (float)k * width, first + (float)(k + 1) * width);
        if (found.evidence >= 3 && found.tilt < 1.3F &&
            (count == 0 || found.mean > groups[count - 1].mean))
            groups[count++] = found;
    }
    if (count < 2)
        return false;
    curve->first = first - width;
    curve->per_unit = (DP_CURVE_POINTS - 1) / ((GROUPS + 2) * width);
    for (int i = 0; i < DP_CURVE_POINTS; i++)
        curve->factors[i] =
            sqrtf(interpolate_groups(groups, count, curve->first + (float)i / curve->per_unit));
    return true;
}

/* A weighted mean of `values` around each patch, which reaches further where weights are small.
 * `sums` receives it; `wide` is scratch. */
static void spread(const dp_survey *survey, float *values, float deviation, float *wide) {
    for (int i = 0; i < survey->count; i++)
        wide[i] = values[i];
    dp_survey_blur(survey, values, deviation);
    dp_survey_blur(survey, wide, 3 * deviation);
    double mean = 0;
    for (int i = 0; i < survey->count; i++)
        mean += wide[i] / (double)survey->count;
    float far = 0.03F, all = 0.003F * (float)mean;
    for (int i = 0; i < survey->count; i++)
        values[i] += far * wide[i] + all;
}

/* Fills `map` with variances. */
static void fit_map(const dp_survey *survey, float *map) {
    float *weights = survey->maps[0], *wide = survey->maps[1], *logs = survey->maps[2];
    float k = 0.1F, up = 0.3F, dev = 1.5F;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        logs[i] = reading->trust > 0
                      ? logf(reading->outer) - k * fmaxf(logf(reading->inner / reading->outer), 0)
                      : 0;
    }
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < survey->count; i++) {
            float above = round ? fmaxf(logs[i] - map[i], 0) / up : 0;
            weights[i] = survey->readings[i].trust / (1 + above * above * above * above);
            map[i] = weights[i] * logs[i];
        }
        spread(survey, map, dev, wide);
        spread(survey, weights, dev, wide);
        for (int i = 0; i < survey->count; i++)
            map[i] /= weights[i];
    }
    float cap = 1.2F, gain = 1.03F;
    for (int i = 0; i < survey->count; i++) {
        map[i] = gain * expf(map[i]);
        if (survey->patches[i].usable)
            map[i] = fminf(map[i], cap * survey->readings[i].pooled_outer);
    }
}

static bool looks_white(const dp_reading *reading) {
    float tilt = reading->pooled_inner / reading->pooled_outer;
    return tilt < 1.2F && tilt > 0.75F && reading->anisotropy < 0.03F;
}

/* Whether many patches are louder than `variances` allow, and look like noise all the same. Where
 * noise is louder it hides more of the structure, so there they should look more like it. */
static bool has_louder_noise(const dp_survey *survey, const float *variances) {
    int loud = 0, white = 0;
    for (int i = 0; i < survey->count; i++)
        if (survey->patches[i].usable && survey->readings[i].pooled_outer > 1.4F * variances[i]) {
            loud++;
            white += looks_white(&survey->readings[i]);
        }
    return dp_survey_independent(survey, (float)white) > 10 && loud > survey->usable / 20 &&
           white > loud / 5;
}

/* The trusted patches' mean squared logarithmic error, with outliers capped. */
static float misfit(const dp_survey *survey, const float *variances) {
    float sum = 0, total = 0;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        if (reading->trust == 0)
            continue;
        float error = logf(reading->outer / variances[i]), weight = reading->trust * reading->trust;
        sum += weight * fminf(error * error, 0.5F);
        total += weight;
    }
    return sum / total;
}

void dp_find_levels(const dp_survey *survey, dp_noise *noise) {
    float *variances = noise->levels, *other = survey->maps[3];
    group quietest = read_group(survey, -INFINITY, INFINITY);
    for (int i = 0; i < survey->count; i++)
        variances[i] = quietest.variance * (1 - 0.15F / sqrtf(quietest.evidence));
    float best = misfit(survey, variances);

    dp_curve curve;
    if (fit_curve(survey, &curve)) {
        for (int i = 0; i < survey->count; i++)
            other[i] = powf(dp_curve_at(&curve, survey->patches[i].mean), 2);
        float error = misfit(survey, other);
        if (error < 0.7F * best) {
            best = error;
            noise->curve = curve;
            for (int i = 0; i < survey->count; i++)
                variances[i] = other[i];
        }
    }
    if (noise->kind.filtered || has_louder_noise(survey, variances)) {
        fit_map(survey, other);
        if (misfit(survey, other) < 0.7F * best) {
            noise->curve.per_unit = 0;
            variances = other;
        }
    }
    for (int i = 0; i < survey->count; i++)
        noise->levels[i] = survey->unit * (noise->curve.per_unit > 0 ? 1 : sqrtf(variances[i]));
}

void dp_find_amplitudes(const dp_survey *survey, dp_noise *noise) {
    float *map = survey->maps[0], *wide = survey->maps[1], sharp = 1;
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        double mean = 0;
        for (int i = 0; i < survey->count; i++) {
            const dp_reading *reading = &survey->readings[i];
            map[i] = noise->kind.streaky ? reading->trust * reading->directions[d] : 1;
        }
        if (noise->kind.streaky)
            spread(survey, map, 2, wide);
        float typical = 0, count = 0;
        for (int ring = 2; ring < 7; ring++) {
            typical += noise->kind.polar[d][ring] * survey->analyser.ring_count[ring];
            count += survey->analyser.ring_count[ring];
        }
        (void)mean;
        for (int i = 0; i < survey->count; i++)
            noise->amplitudes[i * DP_DIRECTIONS + d] =
                noise->kind.shares[d] * powf(map[i], sharp) * count / typical;
    }
    for (int i = 0; i < survey->count; i++) {
        float *amplitudes = &noise->amplitudes[i * DP_DIRECTIONS], sum = 0;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            sum += amplitudes[d];
        for (int d = 0; d < DP_DIRECTIONS; d++)
            amplitudes[d] = sqrtf(amplitudes[d] / sum);
    }
}
