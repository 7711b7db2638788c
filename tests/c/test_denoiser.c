/* What the driver promises, whatever the fit's quality. */
#include "base/numbers.h"
#include "image/padding.h"
#include "scans.h"

static test_scan a, b;

static void assert_refused(const dp_options *options, dp_status status, const char *word) {
    dp_error error;
    assert_int_equal(run(&a, options, &error), status);
    if (!strstr(error.message, word))
        fail_msg("\"%s\" does not mention \"%s\"", error.message, word);
    assert_int_equal(a.written, 0);
}

#define assert_option_refused(chosen, field, value, word)                                          \
    do {                                                                                           \
        dp_options options = dp_default_options();                                                 \
        options.method = (chosen);                                                                 \
        options.field = (value);                                                                   \
        assert_refused(&options, DP_ERROR_ARGUMENT, word);                                         \
    } while (0)

static void impossible_and_ignored_options_are_named(void **state) {
    (void)state;
    make_scan(&a, 1, 1);
    dp_image small = {3, 4, 1, a.noisy};
    assert_option_refused(DP_METHOD_AUTO, steps, -1, "steps");
    assert_option_refused(DP_METHOD_AUTO, sigma, NAN, "sigma");
    assert_option_refused(DP_METHOD_AUTO, keep_noise, 1.5, "keep");
    assert_option_refused(DP_METHOD_AUTO, tile, 5, "tile");
    assert_option_refused(DP_METHOD_AUTO, truth, &small, "3 x 4");
    assert_option_refused(DP_METHOD_AUTO, init, 1111, "paper");
    assert_option_refused(DP_METHOD_AUTO, average, 0, "paper");
    assert_option_refused(DP_METHOD_PAPER, sigma, 1, "auto");
    assert_option_refused(DP_METHOD_PAPER, init, 4451, "4451");
    assert_option_refused(DP_METHOD_PAPER, stop, DP_STOP_TRUTH, "truth");
}

static void scans_past_the_limits_are_refused_unread(void **state) {
    (void)state;
    make_scan(&a, 1, 1);
    a.scan.height = a.scan.width = DP_MAX_SIDE;
    assert_refused(NULL, DP_ERROR_LIMIT, "limit");
    assert_int_equal(a.calls, 0);
}

static void padding_and_gaps_come_back_exactly_and_change_nothing(void **state) {
    (void)state;
    dp_options options = brief_options();
    make_scan(&a, 1, 1);
    make_scan(&b, 1, 1);
    for (int i = 0; i < 10 * SIDE; i++) {
        a.noisy[i] = -2000;
        b.noisy[i] = 1e30F;
    }
    a.noisy[900] = NAN;
    b.noisy[900] = -INFINITY;
    assert_int_equal(run(&a, &options, NULL), DP_OK);
    assert_int_equal(run(&b, &options, NULL), DP_OK);
    for (int i = 0; i < AREA; i++)
        if (i < 10 * SIDE || i == 900) {
            assert_memory_equal(&a.result[i], &a.noisy[i], sizeof(float));
            assert_memory_equal(&b.result[i], &b.noisy[i], sizeof(float));
        } else {
            assert_true(a.result[i] == b.result[i]);
        }
    assert_true(a.result[1000] != a.noisy[1000]);
}

static void clipped_or_faint_noise_is_not_padding(void **state) {
    (void)state;
    uint8_t missing[AREA];
    for (int faint = 0; faint < 2; faint++) {
        for (int i = 0; i < AREA; i++)
            a.noisy[i] = faint ? roundf(0.35F * dp_normal(2, i)) : fmaxf(dp_normal(2, i), 0);
        assert_int_equal(dp_find_missing(&(dp_image){SIDE, SIDE, 1, a.noisy}, missing, NULL),
                         DP_OK);
        assert_null(memchr(missing, 1, AREA));
    }
}

static void equal_channels_are_one_grey_channel(void **state) {
    (void)state;
    dp_options options = brief_options();
    make_scan(&a, 1, 1);
    make_scan(&b, 1, 3);
    for (int i = 0; i < 3 * AREA; i++)
        b.noisy[i] = a.noisy[i / 3];
    assert_int_equal(run(&a, &options, NULL), DP_OK);
    assert_int_equal(run(&b, &options, NULL), DP_OK);
    for (int i = 0; i < 3 * AREA; i++)
        assert_true(b.result[i] == a.result[i / 3]);
}

static void noise_is_put_back_and_the_result_clamped(void **state) {
    (void)state;
    dp_options options = brief_options();
    make_scan(&a, 1, 1);
    make_scan(&b, 1, 1);
    assert_int_equal(run(&a, &options, NULL), DP_OK);
    options.keep_noise = 0.25;
    b.scan.highest = 200;
    assert_int_equal(run(&b, &options, NULL), DP_OK);
    for (int i = 0; i < AREA; i++)
        assert_near(b.result[i], fmin(0.75 * a.result[i] + 0.25 * a.noisy[i], 200), 1e-4);
}

static void threads_change_no_byte_and_the_seed_does(void **state) {
    (void)state;
    /* Colour, stacked slices, and an image of several tiles and blocks. */
    const int shapes[][4] = {{1, SIDE, SIDE, 3}, {4, SIDE, SIDE, 1}, {1, 30, 8 * SIDE, 1}};
    for (int i = 0; i < DP_COUNT(shapes); i++) {
        dp_options options = brief_options();
        options.effort = DP_EFFORT_NORMAL;
        make_scan(&a, MOST_PLANES, 1);
        a.scan.slices = shapes[i][0];
        a.scan.height = shapes[i][1];
        a.scan.width = shapes[i][2];
        a.scan.channels = shapes[i][3];
        options.sigma = 10;
        options.tile = 64;
        assert_int_equal(run(&a, &options, NULL), DP_OK);
        memcpy(b.result, a.result, sizeof a.result);
        options.compute.threads = 3;
        assert_int_equal(run(&a, &options, NULL), DP_OK);
        assert_memory_equal(a.result, b.result, sizeof a.result);
        options.seed = 1;
        assert_int_equal(run(&a, &options, NULL), DP_OK);
        assert_memory_not_equal(a.result, b.result, sizeof a.result);
    }
}

static void any_size_comes_back_finite(void **state) {
    (void)state;
    const int sizes[][2] = {{1, 1}, {1, 200}, {131, 1}, {2, 3}, {7, 9}, {33, 47}};
    dp_options options = brief_options();
    options.effort = DP_EFFORT_NORMAL;
    options.steps = 2;
    for (int i = 0; i < 2 * DP_COUNT(sizes); i++) {
        make_scan(&a, 1, 1);
        a.scan.height = sizes[i / 2][0];
        a.scan.width = sizes[i / 2][1];
        options.sigma = i % 2 * 10;
        assert_int_equal(run(&a, &options, NULL), DP_OK);
        for (int p = 0; p < a.scan.height * a.scan.width; p++)
            assert_near(a.result[p], a.noisy[p], 100);
    }
}

static void constant_and_empty_images_come_back_with_a_note(void **state) {
    (void)state;
    const float values[] = {0, 7, NAN};
    for (int i = 0; i < 2 * DP_COUNT(values); i++) {
        make_scan(&a, 1, 1);
        for (int p = 0; p < AREA; p++)
            a.noisy[p] = values[i / 2];
        dp_options options = brief_options();
        options.sigma = i % 2;
        dp_record record;
        assert_int_equal(run_scan(&a, &options, &record, NULL, NULL, NULL), DP_OK);
        assert_memory_equal(a.result, a.noisy, AREA * sizeof(float));
        assert_non_null(strstr(record.note, "unchanged"));
    }
}

static void empty_slices_do_not_hide_the_others(void **state) {
    (void)state;
    make_scan(&a, 5, 1);
    memset(a.noisy + AREA, 0, sizeof(float) * 4 * AREA);
    dp_options options = brief_options();
    assert_int_equal(run(&a, &options, NULL), DP_OK);
    assert_memory_not_equal(a.result, a.noisy, AREA * sizeof(float));
    assert_memory_equal(a.result + AREA, a.noisy + AREA, sizeof(float) * 4 * AREA);
}

static void every_failed_callback_is_reported(void **state) {
    (void)state;
    dp_options options = brief_options();
    options.steps = 1;
    make_scan(&a, 3, 1);
    assert_int_equal(run(&a, &options, NULL), DP_OK);
    for (a.failing_call = a.calls; a.failing_call > 0; a.failing_call--) {
        dp_error error;
        assert_int_equal(run(&a, &options, &error), DP_ERROR_IO);
        assert_string_equal(error.message, "the disk is on fire");
    }
}

static void a_stopped_fit_still_writes_every_slice(void **state) {
    (void)state;
    for (int steps = 0; steps <= 2; steps += 2) {
        make_scan(&a, 2, 1);
        dp_options options = brief_options();
        dp_denoiser *denoiser;
        assert_int_equal(dp_denoiser_create(&a.scan, &options, &denoiser, NULL), DP_OK);
        dp_progress progress = {0};
        for (int call = 0; !progress.finished; call++) {
            if (call == steps)
                dp_denoiser_stop(denoiser);
            assert_int_equal(dp_denoiser_step(denoiser, &progress, NULL), DP_OK);
        }
        dp_record record;
        dp_denoiser_record(denoiser, &record);
        dp_denoiser_destroy(denoiser);
        assert_int_equal(a.written, 2);
        assert_int_equal(record.steps, steps);
        assert_string_equal(record.stop_reason, "interrupted");
        assert_int_equal(a.result[5] == a.noisy[5], steps == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(impossible_and_ignored_options_are_named),
        cmocka_unit_test(scans_past_the_limits_are_refused_unread),
        cmocka_unit_test(padding_and_gaps_come_back_exactly_and_change_nothing),
        cmocka_unit_test(clipped_or_faint_noise_is_not_padding),
        cmocka_unit_test(equal_channels_are_one_grey_channel),
        cmocka_unit_test(noise_is_put_back_and_the_result_clamped),
        cmocka_unit_test(threads_change_no_byte_and_the_seed_does),
        cmocka_unit_test(any_size_comes_back_finite),
        cmocka_unit_test(constant_and_empty_images_come_back_with_a_note),
        cmocka_unit_test(empty_slices_do_not_hide_the_others),
        cmocka_unit_test(every_failed_callback_is_reported),
        cmocka_unit_test(a_stopped_fit_still_writes_every_slice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
