/* Finds the level as a function of the signal: photon counts, the magnitude of an MR image. */
#include "noise/group.h"

enum { GROUPS = 12 };

/* Moves the groups that look like noise to the front, and returns how many they are. Counting noise
 * is believed through more structure than that, if most groups read it, each above the last. */
static int keep_noise(dp_group groups[GROUPS]) {
    bool rising[GROUPS];
    float least = INFINITY, brightest = 0;
    int count = 0;
    for (int k = GROUPS - 1; k >= 0; k--) {
        bool readable = dp_group_is_readable(groups[k]);
        rising[k] = readable && groups[k].tilt < 3 && groups[k].variance < 1.15F * least;
        least = readable ? fminf(least, groups[k].variance) : least;
        if (rising[k] && count++ == 0)
            brightest = groups[k].variance;
    }
    bool counting = count >= GROUPS / 2 && brightest > 2.5F * least;
    count = 0;
    for (int k = 0; k < GROUPS; k++)
        if (dp_group_is_noise(groups[k], 1.4F) || (counting && rising[k]))
            groups[count++] = groups[k];
    return count;
}

/* Linear between the groups, and level beyond them but for a fall towards the dark. */
static float interpolate(const dp_group *groups, int count, float signal) {
    int k = 1;
    while (k < count - 1 && groups[k].mean < signal)
        k++;
    const dp_group *a = &groups[k - 1], *b = &groups[k];
    float along = fminf((signal - a->mean) / (b->mean - a->mean), 1);
    float variance = a->variance + along * (b->variance - a->variance);
    return along < 0 ? fmaxf(fminf(variance, a->variance), 0.25F * a->variance) : variance;
}

bool dp_fit_curve(const dp_survey *survey, const dp_noise_kind *kind, dp_curve *curve) {
    const float *means = dp_survey_means(survey);
    float first = dp_survey_quantile(survey, means, 0.005F);
    float width = (dp_survey_quantile(survey, means, 0.995F) - first) / GROUPS;
    if (!(width > 0.1F * survey->unit))
        return false;

    dp_group groups[GROUPS];
    for (int k = 0; k < GROUPS; k++)
        groups[k] =
            dp_read_range(survey, kind, first + (float)k * width, first + (float)(k + 1) * width);
    int count = keep_noise(groups);
    if (count < 2)
        return false;
    curve->first = first - width;
    curve->per_unit = (DP_CURVE_POINTS - 1) / ((GROUPS + 2) * width);
    for (int i = 0; i < DP_CURVE_POINTS; i++)
        curve->factors[i] =
            sqrtf(interpolate(groups, count, curve->first + (float)i / curve->per_unit));
    return true;
}
