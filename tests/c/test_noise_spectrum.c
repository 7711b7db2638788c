/* Coloured and streaky noise, noise across channels and slices, and fresh noise like them. */
#include "noise_scenes.h"

static float pixels[AREA], truth[AREA], drawn[AREA], ct_noise[AREA];
static const dp_window INSIDE = {8, 8, SIDE - 16, SIDE - 16};
static const dp_window CENTRE = {104, 112, 48, 64}, ABOVE = {4, 96, 40, 64},
                       LUNG = {112, 57, 32, 32};

static int make_ct_noise(void **state) {
    (void)state;
    add_ct_noise(ct_noise, 30, 1);
    return 0;
}

static void draw_ct(float strength) {
    draw_body(pixels);
    for (int i = 0; i < AREA; i++)
        pixels[i] += strength * ct_noise[i];
}

static double correlation(const float *values, dp_window window, int lag) {
    return covariance(values, window, lag) / covariance(values, window, 0);
}

static double deviation_ratio(const float *a, const float *b, dp_window window) {
    return sqrt(covariance(a, window, 0) / covariance(b, window, 0));
}

static void blurred_noise_is_drawn_alike(void **state) {
    (void)state;
    const double blurs[] = {0.5, 0.8, 1.5, 3};
    for (int k = 0; k < DP_COUNT(blurs); k++) {
        make_blurred_noise(truth, blurs[k], 20, k);
        draw_body(pixels);
        for (int i = 0; i < AREA; i++)
            pixels[i] += truth[i];
        dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
        assert_true(dp_noise_summarize(noise).coloured);
        draw_noise(noise, 1, drawn);
        assert_near(deviation_ratio(drawn, truth, INSIDE), 0.95, 0.13);
        const int lags[] = {1, SIDE, 2, SIDE + 1};
        for (int j = 0; j < DP_COUNT(lags); j++)
            assert_near(correlation(drawn, INSIDE, lags[j]), correlation(truth, INSIDE, lags[j]),
                        0.1);
        dp_noise_destroy(noise);
    }
}

static void check_ct_model(const dp_noise *noise) {
    draw_noise(noise, 2, drawn);
    const dp_window places[] = {CENTRE, ABOVE, LUNG};
    for (int k = 0; k < DP_COUNT(places); k++)
        assert_near(deviation_ratio(drawn, ct_noise, places[k]), 1, 0.12);
    assert_true(dp_noise_weight(noise, 128, 150) == 1);
    assert_true(dp_noise_weight(noise, 128, 73) == 1);
    assert_near(dp_noise_weight(noise, 10, 128), 0.1, 0.01);
}

static void ct_level_and_object_are_found(void **state) {
    (void)state;
    assert_at_most(1.5, sqrt(covariance(ct_noise, CENTRE, 0) / covariance(ct_noise, ABOVE, 0)));
    draw_ct(1);
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    check_ct_model(noise);
    dp_noise_destroy(noise);
}

static void ct_with_metal_padding_and_clipped_air_reads_the_same(void **state) {
    (void)state;
    draw_ct(1);
    for (int i = 0; i < AREA; i++) {
        int y = i / SIDE, x = i % SIDE;
        pixels[i] = hypot(y - 128, x - 128) > 150 ? -3024 : fmaxf(pixels[i], -1005);
        pixels[i] = hypot(y - 170, x - 170) < 4 ? 30000 : pixels[i];
    }
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    check_ct_model(noise);
    assert_true(dp_noise_summarize(noise).lowest == -1005);
    dp_noise_destroy(noise);
}

static void streaks_turn_across_the_image(void **state) {
    (void)state;
    draw_ct(1);
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    draw_noise(noise, 3, drawn);
    /* Along the body's length in its centre, and towards the body from above it. */
    const dp_window places[] = {CENTRE, ABOVE};
    for (int k = 0; k < DP_COUNT(places); k++) {
        double real = correlation(ct_noise, places[k], 1) - correlation(ct_noise, places[k], SIDE);
        double fresh = correlation(drawn, places[k], 1) - correlation(drawn, places[k], SIDE);
        assert_at_most(0.2, k == 0 ? real : -real);
        assert_near(fresh, real, 0.15);
    }
    dp_noise_destroy(noise);
}

/* Noise that is drawn where there is none teaches the network to erase faint lesions. */
static void ct_noise_is_weak_at_low_frequencies(void **state) {
    (void)state;
    draw_ct(1);
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    draw_noise(noise, 4, drawn);
    memcpy(truth, ct_noise, sizeof truth);
    blur(drawn, 2.5);
    blur(truth, 2.5);
    assert_near(deviation_ratio(drawn, truth, INSIDE), 0.95, 0.2);
    dp_noise_destroy(noise);
}

static void fine_texture_throughout_the_body_is_not_noise(void **state) {
    (void)state;
    draw_body(drawn);
    for (int times = 2; times <= 8; times *= 2) {
        make_blurred_noise(truth, 1, (float)times * (float)sqrt(covariance(ct_noise, CENTRE, 0)),
                           5);
        draw_ct(1);
        for (int i = 0; i < AREA; i++)
            pixels[i] += drawn[i] > -1000 ? truth[i] : 0;
        dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
        draw_noise(noise, 6, truth);
        assert_at_most(deviation_ratio(truth, ct_noise, CENTRE), 1.15);
        dp_noise_destroy(noise);
    }
}

/* As across the shoulders, where a scanner smooths its noisiest rays. */
static void streaks_may_be_smoother_than_the_noise_in_the_air(void **state) {
    (void)state;
    enum { LENGTH = 12 };
    make_blurred_noise(drawn, 0.9, (float)sqrt(covariance(ct_noise, CENTRE, 0)) / 2, 7);
    draw_body(pixels);
    for (int i = 0; i < AREA; i++) {
        truth[i] = ct_noise[i];
        for (int k = 0; k < LENGTH && abs(i / SIDE - SIDE / 2) < 78; k++)
            truth[i] += drawn[i + k] - drawn[i + k + SIDE]; /* the difference stands for the ramp */
        pixels[i] += truth[i];
    }
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    draw_noise(noise, 8, drawn);
    assert_near(deviation_ratio(drawn, truth, CENTRE), 0.95, 0.2);
    dp_noise_destroy(noise);
}

static void a_slice_follows_its_own_level(void **state) {
    (void)state;
    draw_ct(2);
    dp_noise *scan = estimate(pixels, SIDE, SIDE, 1), *slice;
    draw_ct(1);
    dp_image image = {SIDE, SIDE, 1, pixels};
    assert_int_equal(dp_noise_follow(scan, &image, &slice, NULL), DP_OK);
    check_ct_model(slice);
    dp_noise_destroy(slice);
    memset(pixels, 0, sizeof pixels);
    assert_int_equal(dp_noise_follow(scan, &image, &slice, NULL), DP_OK);
    assert_true(dp_noise_summarize(slice).sigma == 0);
    dp_noise_destroy(slice);
    dp_noise_destroy(scan);
}

static void neighbouring_slices_show_their_shared_noise(void **state) {
    (void)state;
    memset(truth, 0, sizeof truth);
    add_ct_noise(truth, 30, 2);
    draw_ct(1);
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    for (int quarters = 0; quarters <= 4; quarters++) {
        float shared = (float)quarters / 4;
        draw_body(drawn);
        for (int i = 0; i < AREA; i++)
            drawn[i] += shared * ct_noise[i] + sqrtf(1 - shared * shared) * truth[i];
        dp_image slice = {SIDE, SIDE, 1, pixels}, neighbour = {SIDE, SIDE, 1, drawn};
        double found;
        assert_int_equal(dp_noise_slice_correlation(noise, &slice, &neighbour, &found, NULL),
                         DP_OK);
        assert_near(found, shared, 0.07);
    }
    dp_noise_destroy(noise);
}

static void channels_share_noise_as_they_do_in_the_image(void **state) {
    (void)state;
    enum { TILE = 128 };
    static float colour[3 * AREA];
    draw_picture(pixels);
    for (int halves = 0; halves <= 2; halves++) {
        float shared = (float)halves / 2;
        for (int i = 0; i < 3 * AREA; i++)
            colour[i] = pixels[i / 3] + 10 * (sqrtf(shared) * dp_normal(dp_random(1, 0), i / 3) +
                                              sqrtf(1 - shared) * dp_normal(dp_random(2, 0), i));
        dp_noise *noise = estimate(colour, SIDE, SIDE, 3);
        assert_near(dp_noise_summarize(noise).channel_correlation, shared, 0.05);
        dp_noise_draw(noise, 1, (dp_window){0, 0, TILE, TILE}, NULL, colour);
        for (int c = 0; c < 3; c++) {
            double square = 0, product = 0;
            for (int i = 0; i < 3 * TILE * TILE; i += 3) {
                square += colour[i + c] * colour[i + c];
                product += colour[i + c] * colour[i + (c + 1) % 3];
            }
            assert_near(sqrt(square) / TILE, 10, 0.4);
            assert_near(product / square, shared, 0.06);
        }
        dp_noise_destroy(noise);
    }
}

static void white_noise_is_white_and_fresh_for_each_key(void **state) {
    (void)state;
    draw_picture(pixels);
    dp_noise *noise;
    assert_int_equal(dp_noise_white(&(dp_image){SIDE, SIDE, 1, pixels}, 3, &noise, NULL), DP_OK);
    draw_noise(noise, 1, drawn);
    draw_noise(noise, 2, truth);
    assert_near(covariance(drawn, INSIDE, 0), 9, 0.15);
    const int lags[] = {1, 2, SIDE - 1, SIDE, SIDE + 1};
    for (int k = 0; k < DP_COUNT(lags); k++)
        assert_near(correlation(drawn, INSIDE, lags[k]), 0, 0.02);
    for (int i = 0; i < AREA; i++)
        truth[i] -= drawn[i];
    assert_near(covariance(truth, INSIDE, 0), 18, 0.5);
    /* A window of odd sides, far outside the image. */
    dp_noise_draw(noise, 3, (dp_window){-500, 900, 101, 127}, NULL, drawn);
    assert_near(covariance(drawn, (dp_window){0, 0, 50, SIDE}, 0), 9, 0.5);
    dp_noise_destroy(noise);
}

static void threads_change_nothing(void **state) {
    (void)state;
    draw_ct(1);
    for (int threads = 1; threads <= 3; threads += 2) {
        dp_noise *noise;
        dp_image image = {SIDE, SIDE, 1, pixels};
        assert_int_equal(dp_noise_estimate(&image, threads, &noise, NULL), DP_OK);
        draw_noise(noise, 5, threads == 1 ? truth : drawn);
        dp_noise_destroy(noise);
    }
    assert_memory_equal(truth, drawn, sizeof truth);
}

static dp_noise_summary summarize_pixels(void) {
    dp_noise *noise = estimate(pixels, SIDE, SIDE, 1);
    dp_noise_summary summary = dp_noise_summarize(noise);
    dp_noise_destroy(noise);
    return summary;
}

static void summaries_tell_kinds_of_noise_apart(void **state) {
    (void)state;
    draw_ct(1);
    dp_noise_summary ct = summarize_pixels();
    draw_body(pixels);
    add_ct_noise(pixels, 60, 3);
    dp_noise_summary louder = summarize_pixels();
    make_blurred_noise(pixels, 1, 20, 4);
    dp_noise_summary blurred = summarize_pixels();
    assert_at_most(dp_noise_distance(&ct, &louder), DP_NOISE_UNLIKE / 3);
    assert_at_most(DP_NOISE_UNLIKE, dp_noise_distance(&ct, &blurred));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blurred_noise_is_drawn_alike),
        cmocka_unit_test(ct_level_and_object_are_found),
        cmocka_unit_test(ct_with_metal_padding_and_clipped_air_reads_the_same),
        cmocka_unit_test(streaks_turn_across_the_image),
        cmocka_unit_test(ct_noise_is_weak_at_low_frequencies),
        cmocka_unit_test(fine_texture_throughout_the_body_is_not_noise),
        cmocka_unit_test(streaks_may_be_smoother_than_the_noise_in_the_air),
        cmocka_unit_test(a_slice_follows_its_own_level),
        cmocka_unit_test(neighbouring_slices_show_their_shared_noise),
        cmocka_unit_test(channels_share_noise_as_they_do_in_the_image),
        cmocka_unit_test(white_noise_is_white_and_fresh_for_each_key),
        cmocka_unit_test(threads_change_nothing),
        cmocka_unit_test(summaries_tell_kinds_of_noise_apart),
    };
    return cmocka_run_group_tests(tests, make_ct_noise, NULL);
}
