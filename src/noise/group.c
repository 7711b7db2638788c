#include "noise/group.h"

float dp_gauge_error(const dp_survey *survey, const dp_noise_kind *kind) {
    float bins = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        bins += kind->gauges[ring] ? survey->analyser.ring_count[ring] : 0;
    return sqrtf(4 / bins); /* mirror images and the taper leave a quarter of them independent */
}

/* The lowest mean of three neighbouring rings, each divided by the noise's. */
static float trough(const dp_analyser *analyser, const dp_noise_kind *kind, const float *power) {
    float rings[DP_RINGS], least = INFINITY;
    dp_average_rings(analyser, power, rings);
    for (int first = 2; first + 3 <= dp_rings_in_band(kind); first++) {
        float sum = 0;
        for (int ring = first; ring < first + 3; ring++)
            sum += rings[ring] / kind->rings[ring];
        least = fminf(least, sum / 3);
    }
    return least;
}

/* The share of a reading to believe. Detail that is far from Gaussian is made of edges. */
static float belief_in(float normality) {
    float shortfall = fmaxf(0.95F - normality, 0) / 0.05F;
    return shortfall < 2 ? expf(-shortfall * shortfall) : 0;
}

/* Reads the quietest of the first `members` patches in the survey's list. They are picked by the
 * probe and measured by the gauge, so that picking does not bias the reading. */
static dp_group read_members(const dp_survey *survey, const dp_noise_kind *kind, int members) {
    if (members == 0)
        return (dp_group){0};
    float *keys = survey->maps[0];
    for (int k = 0; k < members; k++) {
        const dp_reading *reading = &survey->readings[survey->list[k]];
        keys[k] = sqrtf(reading->probe) * sqrtf(reading->pooled_probe);
    }
    float most = 1.3F * dp_survey_quantile_of(survey, keys, members, 0.07F), power[DP_BINS] = {0};
    double probe = 0, gauge = 0, mean = 0, normality = 0, count = 0;
    for (int k = 0; k < members; k++) {
        if (keys[k] > most)
            continue;
        const dp_reading *reading = &survey->readings[survey->list[k]];
        const dp_patch *patch = &survey->patches[survey->list[k]];
        dp_add_scaled(power, patch->power, 1 / reading->kept, DP_BINS);
        probe += reading->probe;
        gauge += reading->gauge;
        normality += reading->normality;
        mean += patch->mean;
        count++;
    }
    dp_group group = {.evidence = dp_survey_independent(survey, (float)count),
                      .tilt = (float)(probe / gauge),
                      .mean = (float)(mean / count)};
    group.error = dp_gauge_error(survey, kind) / sqrtf(group.evidence);
    /* Structure that raises the probe has raised the gauge too, though less. And noise cannot
     * exceed the spectrum's deepest trough, which picking has deepened a little. */
    double discounted = gauge * pow(fmax(group.tilt, 1), -0.25);
    double bound = (1.04 + 1.5 * group.error) * trough(&survey->analyser, kind, power);
    group.variance =
        (float)(fmin(discounted, bound) / count) * belief_in((float)(normality / count));
    return group;
}

dp_group dp_read_range(const dp_survey *survey, const dp_noise_kind *kind, float lowest,
                       float highest) {
    int members = 0;
    for (int i = 0; i < survey->count; i++) {
        const dp_reading *reading = &survey->readings[i];
        if (reading->trust > 0 && survey->patches[i].mean >= lowest &&
            survey->patches[i].mean < highest)
            survey->list[members++] = i;
    }
    return read_members(survey, kind, members);
}

dp_group dp_read_area(const dp_survey *survey, const dp_noise_kind *kind, dp_window area) {
    int members = 0, columns = survey->grid.columns;
    for (int row = area.top; row < area.top + area.height; row++)
        for (int i = row * columns + area.left; i < row * columns + area.left + area.width; i++)
            if (survey->readings[i].trust > 0)
                survey->list[members++] = i;
    return read_members(survey, kind, members);
}
