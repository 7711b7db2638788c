/* Reads each patch through the noise's spectrum, and judges how much it looks like noise alone. */
#include "noise/model.h"

#include <string.h>

static void normalize_band(float *band, const dp_analyser *analyser, const dp_noise_kind *kind) {
    float sum = 0;
    for (int bin = 0; bin < DP_BINS; bin++)
        sum += band[bin];
    for (int bin = 0; bin < DP_BINS; bin++)
        band[bin] /= sum * kind->rings[analyser->ring[bin]];
}

void dp_make_bands(const dp_analyser *analyser, const dp_noise_kind *kind, dp_bands *bands) {
    int end = dp_rings_in_band(kind);
    for (int bin = 0; bin < DP_BINS; bin++) {
        int ring = analyser->ring[bin];
        float count = analyser->count[bin];
        bands->gauge[bin] = kind->gauges[ring] ? count : 0;
        /* The small inner rings, where structure is strongest, count for more than their size. */
        bands->probe[bin] = (count - bands->gauge[bin]) / powf(analyser->ring_count[ring], 0.6F) *
                            (ring < end ? 1 : 0.3F);
        for (int d = 0; d < DP_DIRECTIONS; d++)
            bands->directions[d][bin] =
                dp_tells_directions(kind, ring) ? count * analyser->direction[d][bin] : 0;
    }
    normalize_band(bands->probe, analyser, kind);
    normalize_band(bands->gauge, analyser, kind);
    for (int d = 0; d < DP_DIRECTIONS; d++)
        normalize_band(bands->directions[d], analyser, kind);
}

static dp_reading read_patch(const dp_patch *patch, const dp_bands *bands,
                             const dp_noise_kind *kind) {
    const float least = 1e-12F; /* keeps ratios finite */
    float clipped = 0, sum = 0;
    for (int side = 0; side < 2; side++)
        clipped += patch->extreme[side] == kind->limits[side] ? patch->share_at_extreme[side] : 0;
    /* Close fits to what clipping does to Gaussian noise. */
    float kept = clipped > 0 ? powf(1 - clipped, 1.57F) : 1;
    dp_reading reading = {.probe = dp_patch_band(patch, bands->probe) / kept + least,
                          .gauge = dp_patch_band(patch, bands->gauge) / kept + least,
                          .kept = kept,
                          .normality = patch->normality + 0.2F * clipped * clipped,
                          .slope_normality = patch->slope_normality + 0.7F * clipped * clipped};
    if (!kind->coloured)
        return reading;
    for (int d = 0; d < DP_DIRECTIONS; d++)
        sum += reading.directions[d] = dp_patch_band(patch, bands->directions[d]) + least;
    for (int d = 0; d < DP_DIRECTIONS; d++)
        reading.directions[d] *= DP_DIRECTIONS / sum;
    return reading;
}

static void pool_reading(const dp_survey *survey, int patch) {
    dp_reading *reading = &survey->readings[patch];
    int neighbours[9], count = dp_survey_neighbours(survey, patch, neighbours);
    for (int k = 0; k < count; k++) {
        reading->pooled_probe += survey->readings[neighbours[k]].probe / (float)count;
        reading->pooled_gauge += survey->readings[neighbours[k]].gauge / (float)count;
    }
}

static float fade(float excess) { return excess > 0 ? 1 / (1 + excess * excess) : 1; }

float dp_trust_in_tilt(float probe, float gauge) { return fade((probe / gauge - 1) / 0.5F); }

void dp_take_readings(const dp_survey *survey, const dp_noise_kind *kind) {
    dp_bands bands;
    dp_make_bands(&survey->analyser, kind, &bands);
    memset(survey->readings, 0, survey->count * sizeof *survey->readings);
    for (int i = 0; i < survey->count; i++)
        if (survey->patches[i].usable)
            survey->readings[i] = read_patch(&survey->patches[i], &bands, kind);
    for (int i = 0; i < survey->count; i++) {
        if (!survey->patches[i].usable)
            continue;
        pool_reading(survey, i);
        dp_reading *reading = &survey->readings[i];
        float trust = dp_trust_in_tilt(reading->probe, reading->gauge) *
                      fade((0.95F - reading->normality) / 0.03F);
        reading->trust = fmaxf(trust, 1e-6F);
    }
}
