/* Finds how the noise is shared between colour channels. */
#include "noise/model.h"

static void add_covariance(const dp_pixels *pixels, double weight, double covariance[3][3]) {
    for (int y = 0; y < DP_PATCH - 1; y++)
        for (int i = y * DP_PATCH; i < (y + 1) * DP_PATCH - 1; i++) {
            double details[3];
            for (int c = 0; c < 3; c++)
                details[c] = dp_second_difference(pixels->values[c], i);
            for (int a = 0; a < 3; a++)
                for (int b = 0; b <= a; b++)
                    covariance[a][b] += weight * details[a] * details[b];
        }
}

/* Of the finest detail, in the patches that the model explains best. Fills the lower triangle. */
static void measure_covariance(const dp_survey *survey, const dp_noise *noise,
                               double covariance[3][3]) {
    float *excess = survey->maps[0];
    for (int i = 0; i < survey->count; i++) {
        float level = noise->levels[i] / survey->unit * dp_curve_at(&noise->curve, noise->means[i]);
        excess[i] = survey->patches[i].usable ? survey->readings[i].probe / (level * level) : NAN;
    }
    float most = dp_survey_quantile(survey, excess, 0.1F);
    for (int i = 0; i < survey->count; i++)
        if (excess[i] <= most) {
            dp_pixels pixels;
            dp_survey_load(survey, survey->image, i, &pixels);
            add_covariance(&pixels, 1 / survey->readings[i].gauge, covariance);
        }
}

/* Cholesky's factor of a lower triangle, which may be singular: grey saved as colour. */
static void factorize(double covariance[3][3], float factor[3][3]) {
    for (int a = 0; a < 3; a++)
        for (int b = 0; b <= a; b++) {
            double rest = covariance[a][b];
            for (int k = 0; k < b; k++)
                rest -= (double)factor[a][k] * factor[b][k];
            if (a == b)
                factor[a][b] = rest > 1e-5 ? (float)sqrt(rest) : 0;
            else
                factor[a][b] = factor[b][b] > 0 ? (float)rest / factor[b][b] : 0;
        }
}

void dp_find_mixing(const dp_survey *survey, dp_noise *noise) {
    double covariance[3][3] = {{0}}, deviations[3], scales[3], correlation = 0;
    measure_covariance(survey, noise, covariance);
    double mean = (covariance[0][0] + covariance[1][1] + covariance[2][2]) / 3;
    if (!(mean > 0))
        return;
    for (int a = 0; a < 3; a++) {
        deviations[a] = sqrt(covariance[a][a] + 1e-12 * mean);
        /* A curve explains the channels' levels by their brightness already. */
        scales[a] = 1 / (noise->curve.per_unit > 0 ? deviations[a] : sqrt(mean));
        for (int b = 0; b < a; b++)
            correlation += covariance[a][b] / (deviations[a] * deviations[b]) / 3;
    }
    /* Faint texture is common to the channels, so a weak correlation is no evidence. */
    double belief = fmin(fmax((correlation - 0.2) / 0.2, 0), 1);
    for (int a = 0; a < 3; a++)
        for (int b = 0; b <= a; b++)
            covariance[a][b] *= scales[a] * scales[b] * (a == b ? 1 : belief);
    factorize(covariance, noise->kind.mixing);
    noise->summary.channel_correlation = (float)(belief * correlation);
}
