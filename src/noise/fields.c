/* Makes, for each direction, one periodic field of noise with the model's spectrum. */
#include "noise/model.h"

#include "base/memory.h"
#include "base/random.h"

#include <stdlib.h>

enum { AREA = DP_FIELD * DP_FIELD };

/* One direction's power at a radius in patch bins. Towards zero frequency it may fall, as the ramp
 * filter makes it in CT, but never rises. */
static float power_at(const dp_analyser *analyser, const dp_noise_kind *kind, int direction,
                      float radius) {
    int ring = 1;
    while (ring < DP_RINGS - 1 && analyser->ring_radius[ring] < radius)
        ring++;
    const float *radii = analyser->ring_radius, *polar = kind->polar[direction];
    float a = kind->rings[ring - 1] * polar[ring - 1], b = kind->rings[ring] * polar[ring];
    float along = (radius - radii[ring - 1]) / (radii[ring] - radii[ring - 1]);
    if (along < 0)
        return fmaxf(fminf(a + along * (b - a), a), 0);
    return a * powf(b / a, fminf(along, 1));
}

/* Sets each frequency's amplitude exactly, with a random phase, and adds up the variance by band.
 */
static void fill_spectrum(const dp_analyser *analyser, const dp_noise *noise, int direction,
                          const float *angles, float *re, float *im, float *bands) {
    for (int i = 0; i < AREA; i++) {
        int row = i / DP_FIELD, column = i % DP_FIELD;
        int mirror = (DP_FIELD - row) % DP_FIELD * DP_FIELD + (DP_FIELD - column) % DP_FIELD;
        if (mirror < i)
            continue;
        float share = dp_direction_share(direction, angles[i]);
        re[i] = im[i] = re[mirror] = im[mirror] = 0;
        int fx = abs(dp_fft_signed(column, DP_FIELD)), spacing = noise->grid.spacing;
        if (share == 0 || dp_max(row, fx) * spacing > DP_FIELD / 2)
            continue;
        float radius = hypotf((float)row, (float)fx) / DP_FIELD;
        float power = share * power_at(analyser, &noise->kind, direction,
                                       radius * (float)(DP_PATCH * spacing));
        float phase = mirror == i ? 0 : (float)(2 * DP_PI) * dp_uniform(direction, i);
        re[i] = re[mirror] = sqrtf(power) * cosf(phase);
        im[i] = sqrtf(power) * sinf(phase);
        im[mirror] = -im[i];
        int band = dp_min((int)(radius * DP_NOISE_BANDS / 0.6F), DP_NOISE_BANDS - 1);
        bands[band] += mirror == i ? power : 2 * power;
    }
}

static void transpose_in_order(const float *from, float *to) {
    for (int y = 0; y < DP_FIELD; y++) {
        const float *row = &from[dp_fft_row(y, DP_FIELD) * DP_FIELD];
        for (int x = 0; x < DP_FIELD; x++)
            to[x * DP_FIELD + y] = row[x];
    }
}

/* `work` holds the spectrum's real and imaginary parts, and room for as much again. Each row of the
 * field is stored twice over, so that a window never wraps within a row. */
static void transform(const dp_fft *fft, float *work, float scale, float *field) {
    float *re = &work[2 * AREA], *im = &work[3 * AREA];
    dp_fft_columns(fft, work, &work[AREA], DP_FIELD, DP_FIELD);
    transpose_in_order(work, re);
    transpose_in_order(&work[AREA], im);
    dp_fft_columns(fft, re, im, DP_FIELD, DP_FIELD);
    transpose_in_order(re, work);
    for (int y = 0; y < DP_FIELD; y++)
        for (int x = 0; x < DP_FIELD_STRIDE; x++)
            field[y * DP_FIELD_STRIDE + x] = scale * work[y * DP_FIELD + x % DP_FIELD];
}

bool dp_make_fields(const dp_analyser *analyser, dp_noise *noise) {
    dp_noise_kind *kind = &noise->kind;
    kind->fields = noise->own_fields =
        dp_alloc((size_t)DP_DIRECTIONS * DP_FIELD * DP_FIELD_STRIDE, sizeof(float));
    float *work = dp_alloc((size_t)5 * AREA, sizeof *work);
    if (!work || !noise->own_fields) {
        dp_free(work);
        return false;
    }
    float *angles = &work[4 * AREA], total = 0;
    for (int row = 0; row <= DP_FIELD / 2; row++)
        for (int column = 0; column < DP_FIELD; column++)
            angles[row * DP_FIELD + column] =
                atan2f((float)row, (float)dp_fft_signed(column, DP_FIELD));
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        float bands[DP_NOISE_BANDS] = {0}, variance = 0;
        fill_spectrum(analyser, noise, d, angles, work, &work[AREA], bands);
        for (int band = 0; band < DP_NOISE_BANDS; band++) {
            variance += bands[band];
            noise->summary.bands[band] += bands[band];
        }
        transform(&analyser->fft, work, 1 / sqrtf(variance),
                  &noise->own_fields[d * DP_FIELD * DP_FIELD_STRIDE]);
        total += kind->shares[d] = variance;
    }
    for (int d = 0; d < DP_DIRECTIONS; d++)
        kind->shares[d] /= total;
    for (int band = 0; band < DP_NOISE_BANDS; band++)
        noise->summary.bands[band] /= total;
    dp_free(work);
    return true;
}
