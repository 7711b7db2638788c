/* The phantom, added noise and the metrics. SSIM meets scikit-image's in tests/test_tools.py. */
#include "check.h"

#include "image/metrics.h"

#include <string.h>

enum { SIDE = 128, PIXELS = SIDE * SIDE };

static float clean[PIXELS], noisy[PIXELS];
static dp_image truth = {SIDE, SIDE, 1, clean}, image = {SIDE, SIDE, 1, noisy};

static int draw_phantoms(void **state) {
    (void)state;
    return dp_phantom(SIDE, clean, NULL) || dp_phantom(SIDE, noisy, NULL);
}

static void phantom_has_its_tissues(void **state) {
    (void)state;
    assert_near(clean[0], 0, 0);
    assert_near(clean[6 * SIDE + 64], 1, 0);     /* skull */
    assert_near(clean[64 * SIDE + 64], 0.2F, 0); /* brain */
    assert_near(clean[64 * SIDE + 50], 0, 0);    /* ventricle */
    assert_near(clean[40 * SIDE + 64], 0.3F, 0); /* the upper ellipse */
    assert_int_equal(dp_phantom(0, clean, NULL), DP_ERROR_ARGUMENT);
    assert_int_equal(dp_phantom(DP_MAX_SIDE, clean, NULL), DP_ERROR_LIMIT);
}

static void noise_has_the_deviation_asked_for(void **state) {
    (void)state;
    dp_metrics metrics;
    assert_int_equal(dp_add_noise(&image, 0.1, 7, NULL), DP_OK);
    assert_int_equal(dp_compare(&image, &truth, 0, &metrics, NULL), DP_OK);
    assert_near(metrics.rmse, 0.1, 0.002);
    assert_near(metrics.mean_shift, 0, 0.003);
    assert_near(metrics.psnr, -20 * log10(metrics.rmse), 1e-9);
    assert_near(dp_psnr(noisy, clean, PIXELS, 1), metrics.psnr, 1e-9);
    assert_int_equal(dp_add_noise(&image, NAN, 7, NULL), DP_ERROR_ARGUMENT);
}

static void missing_pixels_take_no_part(void **state) {
    (void)state;
    noisy[100] = NAN;
    noisy[5000] = INFINITY;
    clean[9000] = -INFINITY;
    dp_metrics metrics;
    assert_int_equal(dp_compare(&image, &truth, 0, &metrics, NULL), DP_OK);
    assert_near(metrics.rmse, 0, 0);
    assert_near(metrics.ssim, 1, 1e-9);
    assert_near(metrics.data_range, 1, 0);
}

static void peak_follows_the_truth(void **state) {
    (void)state;
    assert_near(dp_data_range(&truth, 255), 255, 0);
    clean[0] = -3;
    assert_near(dp_data_range(&truth, 0), 4, 0);
}

static void unlike_shapes_are_refused(void **state) {
    (void)state;
    dp_image half = {SIDE / 2, SIDE, 1, noisy};
    dp_metrics metrics;
    dp_error error;
    assert_int_equal(dp_compare(&half, &truth, 0, &metrics, &error), DP_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "64 x 128"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(phantom_has_its_tissues, draw_phantoms),
        cmocka_unit_test_setup(noise_has_the_deviation_asked_for, draw_phantoms),
        cmocka_unit_test_setup(missing_pixels_take_no_part, draw_phantoms),
        cmocka_unit_test_setup(peak_follows_the_truth, draw_phantoms),
        cmocka_unit_test_setup(unlike_shapes_are_refused, draw_phantoms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
