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
    /* Far below the peak lie rounding and aliasing, which do not follow the noise's level. */
    float peak = 0, in_band = 0, below = 0;
    int end = DP_RINGS, split = 0;
    for (int ring = 0; ring < DP_RINGS; ring++)
        peak = fmaxf(peak, kind->rings[ring]);
    while (end > 4 && kind->rings[end - 1] < 0.03F * peak)
        end--;
    for (int ring = 0; ring < end; ring++)
        in_band += analyser->ring_count[ring];
    while (below + analyser->ring_count[split] / 2 < 0.5F * in_band)
        below += analyser->ring_count[split++];

    float lean = 0.5F;
    for (int bin = 0; bin < DP_BINS; bin++) {
        int ring = analyser->ring[bin];
        float count = ring < end ? analyser->count[bin] : 0;
        bands->inner[bin] = ring < split ? count / powf(analyser->ring_count[ring], lean) : 0;
        bands->outer[bin] = ring < split ? 0 : count;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            bands->directions[d][bin] = ring < 2 ? 0 : count * analyser->direction[d][bin];
    }
    normalize_band(bands->inner, analyser, kind);
    normalize_band(bands->outer, analyser, kind);
    for (int d = 0; d < DP_DIRECTIONS; d++)
        normalize_band(bands->directions[d], analyser, kind);
}

/* The share of a Gaussian's variance that survives clipping, to within 2%. */
static float kept_by_clipping(const dp_patch *patch, const float limits[2]) {
    float clipped = 0;
    for (int side = 0; side < 2; side++)
        clipped += patch->extreme[side] == limits[side] ? patch->share_at_extreme[side] : 0;
    return clipped > 0 ? powf(1 - clipped, 1.57F) : 1;
}

static dp_reading read_patch(const dp_patch *patch, const dp_bands *bands, const float limits[2]) {
    const float least = 1e-12F; /* keeps ratios finite */
    float kept = kept_by_clipping(patch, limits), sum = 0;
    dp_reading reading = {.inner = dp_patch_band(patch, bands->inner) / kept + least,
                          .outer = dp_patch_band(patch, bands->outer) / kept + least};
    for (int d = 0; d < DP_DIRECTIONS; d++)
        sum += reading.directions[d] = dp_patch_band(patch, bands->directions[d]) + least;
    for (int d = 0; d < DP_DIRECTIONS; d++)
        reading.directions[d] *= DP_DIRECTIONS / sum;
    return reading;
}

static void pool_reading(const dp_survey *survey, int patch) {
    dp_reading *reading = &survey->readings[patch];
    int neighbours[9], count = dp_survey_neighbours(survey, patch, neighbours);
    float directions[DP_DIRECTIONS] = {0}, share = 1 / (float)count;
    for (int k = 0; k < count; k++) {
        const dp_reading *other = &survey->readings[neighbours[k]];
        reading->pooled_inner += share * other->inner;
        reading->pooled_outer += share * other->outer;
        for (int d = 0; d < DP_DIRECTIONS; d++)
            directions[d] += share * other->directions[d];
    }
    for (int d = 0; d < DP_DIRECTIONS; d++)
        reading->anisotropy += (directions[d] - 1) * (directions[d] - 1) / DP_DIRECTIONS;
}

static float fade(float excess) { return excess > 0 ? 1 / (1 + excess * excess) : 1; }

float dp_trust_in_tilt(float inner, float outer) { return fade((inner / outer - 1) / 0.5F); }

void dp_take_readings(const dp_survey *survey, const dp_noise_kind *kind) {
    dp_bands bands;
    dp_make_bands(&survey->analyser, kind, &bands);
    memset(survey->readings, 0, survey->count * sizeof *survey->readings);
    for (int i = 0; i < survey->count; i++)
        if (survey->patches[i].usable)
            survey->readings[i] = read_patch(&survey->patches[i], &bands, kind->limits);
    float t0 = 1, t1 = 0.5F, n0 = 0.95F, n1 = 0.03F;
    for (int i = 0; i < survey->count; i++) {
        if (!survey->patches[i].usable)
            continue;
        pool_reading(survey, i);
        dp_reading *reading = &survey->readings[i];
        float trust = fade((reading->inner / reading->outer - t0) / t1) *
                      fade((n0 - survey->patches[i].normality) / n1);
        reading->trust = fmaxf(trust, 1e-6F);
    }
}
