/* Small scans in memory, for the denoiser's tests. */
#pragma once

#include "base/random.h"
#include "check.h"

#include <deepprior.h>
#include <string.h>

enum { SIDE = 40, AREA = SIDE * SIDE, MOST_PLANES = 6 };

typedef struct test_scan {
    dp_scan scan;
    float noisy[MOST_PLANES * AREA], result[MOST_PLANES * AREA];
    int written, calls, failing_call; /* the callbacks count from 1 */
} test_scan;

static inline dp_status count_call(test_scan *t, dp_error *error) {
    if (++t->calls != t->failing_call)
        return DP_OK;
    *error = (dp_error){DP_ERROR_IO, "the disk is on fire"};
    return DP_ERROR_IO;
}

static inline dp_status read_slice(void *context, int slice, float *pixels, dp_error *error) {
    test_scan *t = context;
    size_t values = (size_t)t->scan.height * t->scan.width * t->scan.channels;
    assert_in_range(slice, 0, t->scan.slices - 1);
    memcpy(pixels, t->noisy + slice * values, values * sizeof *pixels);
    return count_call(t, error);
}

static inline dp_status write_slice(void *context, int slice, const float *pixels,
                                    dp_error *error) {
    test_scan *t = context;
    size_t values = (size_t)t->scan.height * t->scan.width * t->scan.channels;
    assert_int_equal(slice, t->written++);
    memcpy(t->result + slice * values, pixels, values * sizeof *pixels);
    return count_call(t, error);
}

/* A step from 100 to 200 in every slice, under white noise of deviation 10. */
static inline void make_scan(test_scan *t, int slices, int channels) {
    *t = (test_scan){
        .scan = {slices, SIDE, SIDE, channels, .read = read_slice, .write = write_slice}};
    t->scan.context = t;
    for (int i = 0; i < slices * AREA * channels; i++)
        t->noisy[i] = (i / channels % SIDE < SIDE / 2 ? 100.F : 200.F) + 10 * dp_normal(1, i);
}

static inline dp_options brief_options(void) {
    dp_options options = dp_default_options();
    options.effort = DP_EFFORT_FAST;
    options.steps = 3;
    options.compute.threads = 1;
    return options;
}

/* Runs to the end. Also saves the model, unless `model` is NULL. */
static inline dp_status run_scan(test_scan *t, const dp_options *options, dp_record *record,
                                 void **model, size_t *size, dp_error *error) {
    t->written = t->calls = 0;
    dp_denoiser *denoiser;
    dp_status status = dp_denoiser_create(&t->scan, options, &denoiser, error);
    dp_progress progress = {0};
    while (!status && !progress.finished) {
        double before = progress.done;
        status = dp_denoiser_step(denoiser, &progress, error);
        assert_true(status || (progress.done >= before && progress.done <= 1));
    }
    assert_true(status || t->written == t->scan.slices);
    if (!status && record)
        dp_denoiser_record(denoiser, record);
    if (!status && model)
        status = dp_denoiser_save_model(denoiser, model, size, error);
    dp_denoiser_destroy(denoiser);
    return status;
}

static inline dp_status run(test_scan *t, const dp_options *options, dp_error *error) {
    return run_scan(t, options, NULL, NULL, NULL, error);
}
