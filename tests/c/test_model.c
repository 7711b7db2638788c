/* Saved models: the round trip, and files that are damaged or do not suit the image. */
#include "model/saved.h"
#include "scans.h"

#include <stdlib.h>

static test_scan a, b;

static dp_options fit_and_save(int slices, int channels) {
    dp_options options = brief_options();
    make_scan(&a, slices, channels);
    void *model = NULL;
    assert_int_equal(run_scan(&a, &options, NULL, &model, &options.model_size, NULL), DP_OK);
    if (!model)
        abort();
    options.model = model;
    options.steps = 0;
    return options;
}

static void a_model_repeats_its_fit_exactly(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) {
        int slices = i == 1 ? 4 : 1, channels = i == 2 ? 3 : 1;
        dp_options options = fit_and_save(slices, channels);
        make_scan(&b, slices, channels);
        dp_record record;
        assert_int_equal(run_scan(&b, &options, &record, NULL, NULL, NULL), DP_OK);
        assert_memory_equal(a.result, b.result, sizeof a.result);
        assert_int_equal(record.steps, 0);
        assert_string_equal(record.note, "");
        dp_free((void *)options.model);
    }
}

static void a_stacked_model_serves_a_single_slice(void **state) {
    (void)state;
    dp_options options = fit_and_save(4, 1);
    dp_model model;
    assert_int_equal(dp_model_load(options.model, options.model_size, &model, NULL), DP_OK);
    assert_true(model.stacked);
    make_scan(&b, 1, 1);
    assert_int_equal(run(&b, &options, NULL), DP_OK);
    assert_memory_not_equal(b.result, b.noisy, AREA * sizeof(float));
    dp_free(model.parameters);
    dp_free((void *)options.model);
}

static void unlike_images_are_noted_or_refused(void **state) {
    (void)state;
    dp_options options = fit_and_save(1, 1);
    make_scan(&b, 1, 1);
    for (int i = 0; i < AREA; i++)
        b.noisy[i] += 50 * dp_normal(2, i);
    dp_record record;
    assert_int_equal(run_scan(&b, &options, &record, NULL, NULL, NULL), DP_OK);
    assert_non_null(strstr(record.note, "unlike"));

    dp_error error;
    make_scan(&b, 1, 3);
    assert_int_equal(run(&b, &options, &error), DP_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "grey"));
    dp_free((void *)options.model);
}

/* From a copy of exactly this size, so that a sanitizer sees any read past its end. */
static dp_status load(const void *bytes, size_t size, dp_error *error) {
    void *copy = malloc(size + !size);
    memcpy(copy, bytes, size);
    dp_model model;
    dp_status status = dp_model_load(copy, size, &model, error);
    assert_true((status == DP_OK) == (model.parameters != NULL));
    dp_free(model.parameters);
    free(copy);
    return status;
}

static void damaged_models_are_refused(void **state) {
    (void)state;
    dp_options options = fit_and_save(1, 1);
    char *bytes = (char *)options.model;
    size_t size = options.model_size, header;
    memcpy(&header, bytes, sizeof header);
    for (size_t cut = 0; cut < size; cut += cut < header + 16 ? 1 : 9973)
        assert_int_equal(load(bytes, cut, NULL), DP_ERROR_DATA);

    /* No byte of the header is idle, but for the spaces at its end. */
    for (size_t i = 0; i < header; i++) {
        char original = bytes[i];
        bytes[i] = (char)(original ^ (1 + dp_random(3, i) % 127));
        assert_int_not_equal(load(bytes, size, NULL), DP_OK);
        bytes[i] = original;
    }

    dp_error error;
    char *version = strstr(bytes + sizeof header, "auto/1") + 5;
    *version = '7';
    assert_int_equal(load(bytes, size, &error), DP_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "auto/7"));
    *version = '1';
    memset(bytes + size - 4, 0xff, 4);
    assert_int_equal(load(bytes, size, &error), DP_ERROR_DATA);
    assert_non_null(strstr(error.message, "head.bias"));
    dp_free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_repeats_its_fit_exactly),
        cmocka_unit_test(a_stacked_model_serves_a_single_slice),
        cmocka_unit_test(unlike_images_are_noted_or_refused),
        cmocka_unit_test(damaged_models_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
