/* Finds the noise's level. It is the quietest patches' level everywhere, unless louder patches
 * look like noise too: then it follows the signal, or the position, whichever fits them better. */
#include "noise/model.h"

enum { GROUPS = 12, TILES = 5 };

typedef struct group {
    float variance, tilt, mean;
    float evidence, error; /* independent patches, and the variance's relative standard error */
} group;

/* The relative standard error of one patch's gauge on pure noise. */
static float gauge_error(const dp_survey *survey, const dp_noise_kind *kind) {
    float bins = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        bins += kind->gauges[ring] ? survey->analyser.ring_count[ring] : 0;
    return sqrtf(4 / bins);
}

/* The deepest trough of the spectrum bounds the noise. Picking the patches deepened it a little. */
static float trough(const dp_survey *survey, const dp_noise_kind *kind, const float *chosen) {
    float power[DP_BINS], rings[DP_RINGS], least = INFINITY;
    dp_survey_sum_power(survey, chosen, power);
    dp_average_rings(&survey->analyser, power, rings);
    for (int first = 2; first + 3 <= dp_rings_in_band(kind); first++) {
        float sum = 0;
        for (int ring = first; ring < first + 3; ring++)
            sum += rings[ring] / kind->rings[ring];
        least = fminf(least, sum / 3);
    }
    return least;
}

/* Reads the quietest patches among those with a key. They are picked by one band and measured in
 * the other, so that picking does not bias the reading. Overwrites `keys`. */
static group read_group(const dp_survey *survey, const dp_noise_kind *kind, float *keys) {
    float most = 1.3F * dp_survey_quantile(survey, keys, 0.07F);
    double probe = 0, gauge = 0, mean = 0, normality = 0, count = 0;
    for (int i = 0; i < survey->count; i++) {
        bool chosen = keys[i] <= most;
        keys[i] = chosen ? 1 / survey->readings[i].kept : 0;
        if (chosen) {
            probe += survey->readings[i].probe;
            gauge += survey->readings[i].gauge;
            mean += survey->patches[i].mean;
            normality += survey->readings[i].normality;
            count++;
        }
    }
    if (count == 0)
        return (group){0};
    /* Structure that raises the probe has raised the gauge too, though less. */
    double tilt = probe / gauge, variance = gauge * pow(fmax(tilt, 1), -0.25F);
    float evidence = dp_survey_independent(survey, (float)count);
    float error = gauge_error(survey, kind) / sqrtf(evidence);
    variance = fmin(variance, (1.04F + 1.5 * error) * trough(survey, kind, keys));
    /* Detail that is far from Gaussian is made of edges. */
    double uneven = fmax(0.95 - normality / count, 0) / 0.05;
    variance *= uneven < 2 ? exp(-uneven * uneven) : 0;
    return (group){(float)(variance / count), (float)tilt, (float)(mean / count), evidence, error};
}

static float key_of(const dp_survey *survey, int i, bool member) {
    const dp_reading *reading = &survey->readings[i];
    return member && reading->trust > 0 ? sqrtf(reading->probe * (double)reading->pooled_probe)
                                        : NAN;
}

static group read_range(const dp_survey *survey, const dp_noise_kind *kind, float lowest,
                        float highest) {
    float *keys = survey->maps[0];
    for (int i = 0; i < survey->count; i++)
        keys[i] = key_of(survey, i,
                         survey->patches[i].mean >= lowest && survey->patches[i].mean < highest);
    return read_group(survey, kind, keys);
}

static group read_tile(const dp_survey *survey, const dp_noise_kind *kind, int tile) {
    float *keys = survey->maps[0];
    int rows = survey->grid.rows, columns = survey->grid.columns;
    for (int y = 0, i = 0; y < rows; y++) {
        bool in_row = y * TILES / rows == tile / TILES;
        for (int x = 0; x < columns; x++, i++)
            keys[i] = key_of(survey, i, in_row && x * TILES / columns == tile % TILES);
    }
    return read_group(survey, kind, keys);
}

static bool is_noise(group found) {
    return found.variance > 0 && found.evidence >= 3 && found.tilt < 1.4F && found.tilt > 0.7F;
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

/* Moves the groups that look like noise to the front, and returns how many they are. Counting noise
 * shows through more structure than that: most groups read it, each above the one before. */
static int keep_noise(group groups[GROUPS]) {
    bool rising[GROUPS];
    float brighter = INFINITY, brightest = 0;
    int count = 0;
    for (int k = GROUPS - 1; k >= 0; k--) {
        bool readable = groups[k].variance > 0 && groups[k].evidence >= 3;
        rising[k] = readable && groups[k].tilt < 3 && groups[k].variance < 1.15F * brighter;
        brighter = readable ? fminf(brighter, groups[k].variance) : brighter;
        brightest = rising[k] && count++ == 0 ? groups[k].variance : brightest;
    }
    bool counting = count >= GROUPS / 2 && brightest > 2.5F * brighter;
    count = 0;
    for (int k = 0; k < GROUPS; k++)
        if ((is_noise(groups[k]) || (counting && rising[k])) &&
            (count == 0 || groups[k].mean > groups[count - 1].mean))
            groups[count++] = groups[k];
    return count;
}

/* The factors are deviations in the survey's unit. Returns false without enough evidence. */
static bool fit_curve(const dp_survey *survey, const dp_noise_kind *kind, dp_curve *curve) {
    float *means = survey->maps[0];
    for (int i = 0; i < survey->count; i++)
        means[i] = survey->patches[i].usable ? survey->patches[i].mean : NAN;
    float first = dp_survey_quantile(survey, means, 0.005F);
    float width = (dp_survey_quantile(survey, means, 0.995F) - first) / GROUPS;
    if (!(width > 0.1F * survey->unit))
        return false;

    group groups[GROUPS];
    for (int k = 0; k < GROUPS; k++)
        groups[k] =
            read_range(survey, kind, first + (float)k * width, first + (float)(k + 1) * width);
    int count = keep_noise(groups);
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
static void fit_map(const dp_survey *survey, const float *object, float *map) {
    float *weights = survey->maps[0], *wide = survey->maps[1], *logs = survey->maps[2];
    float k2 = 0.3F, kn = 2, k = 0.1F, up = 0.3F, dev = 1.5F;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        logs[i] = reading->trust > 0
                      ? logf(reading->gauge) - k * fmaxf(logf(reading->probe / reading->gauge), 0) -
                            k2 * fmaxf(logf(reading->probe / reading->gauge / kn), 0)
                      : 0;
    }
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < survey->count; i++) {
            float above = round ? fmaxf(logs[i] - map[i], 0) / up : 0;
            weights[i] = survey->readings[i].trust / (1 + above * above * above * above);
            map[i] = weights[i] * logs[i];
        }
        float now = round ? dev : 1.5F;
        spread(survey, map, now, wide);
        spread(survey, weights, now, wide);
        for (int i = 0; i < survey->count; i++)
            map[i] /= weights[i];
    }
    /* Each ray's noise spreads along the whole ray, so a sharp peak in the map is texture. */
    for (int i = 0; i < survey->count; i++) {
        weights[i] = survey->readings[i].trust * object[i];
        logs[i] = weights[i] * map[i];
    }
    spread(survey, logs, 6, wide);
    spread(survey, weights, 6, wide);
    for (int i = 0; i < survey->count; i++)
        map[i] = fminf(map[i], logs[i] / weights[i] + 0.4F);
    float cap = 1.1F, gain = 1.03F;
    for (int i = 0; i < survey->count; i++) {
        map[i] = gain * expf(map[i]);
        if (survey->patches[i].usable)
            map[i] = fminf(map[i], cap * survey->readings[i].pooled_gauge);
    }
}

/* Whether parts of the image that each look like noise differ in level. With too few such parts,
 * go by what is usual: CT's level varies, and white noise's does not. */
static bool varies_by_place(const dp_survey *survey, const dp_noise *noise) {
    const dp_noise_kind *kind = &noise->kind;
    float quietest = INFINITY, variances[TILES * TILES];
    int count = 0, louder = 0;
    for (int tile = 0; tile < TILES * TILES; tile++) {
        group found = read_tile(survey, kind, tile);
        if (!is_noise(found) || found.tilt > 1.3F)
            continue;
        float variance = found.variance / powf(dp_curve_at(&noise->curve, found.mean), 2);
        variances[count++] = variance / (1 + 2 * found.error);
        quietest = fminf(quietest, variance * (1 + 2 * found.error));
    }
    for (int k = 0; k < count; k++)
        louder += variances[k] > 1.3F * quietest;
    return (louder >= 2 && 4 * louder >= count);
}

/* The trusted patches' mean squared logarithmic error, with outliers capped. */
static float misfit(const dp_survey *survey, const float *variances) {
    float sum = 0, total = 0;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        if (reading->trust == 0)
            continue;
        float error = logf(reading->gauge / variances[i]), weight = reading->trust * reading->trust;
        sum += weight * fminf(error * error, 0.5F);
        total += weight;
    }
    return sum / total;
}

void dp_find_levels(const dp_survey *survey, dp_noise *noise) {
    float *variances = noise->levels, *other = survey->maps[3];
    group quietest = read_range(survey, &noise->kind, -INFINITY, INFINITY);
    if (quietest.variance == 0 && !noise->kind.filtered)
        return;
    for (int i = 0; i < survey->count; i++)
        variances[i] = quietest.variance * (1 / (1 + 1 * quietest.error));
    float best = misfit(survey, variances);

    dp_curve curve;
    if (fit_curve(survey, &noise->kind, &curve)) {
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
    if (noise->kind.streaky || varies_by_place(survey, noise)) {
        fit_map(survey, noise->weights, other);
        float error = misfit(survey, other), chance = powf(gauge_error(survey, &noise->kind), 2);
        if (error < 0.7F * best) {
            /* Noise's level is smooth. Where patches scatter about the map, it traces texture. */
            float belief = fminf(fmaxf(3.3F - error / chance, 0), 1);
            for (int i = 0; i < survey->count; i++)
                other[i] = fminf(other[i], powf(other[i], belief) * powf(variances[i], 1 - belief));
            noise->curve.per_unit = 0;
            variances = other;
        }
    }
    for (int i = 0; i < survey->count; i++)
        noise->levels[i] = survey->unit * (noise->curve.per_unit > 0 ? 1 : sqrtf(variances[i]));
}

void dp_find_amplitudes(const dp_survey *survey, dp_noise *noise) {
    float *map = survey->maps[0], *wide = survey->maps[1], sharp = 1.35F;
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
