/* Fails each allocation of the library in turn, through the linker's --wrap. Every call must then
 * return DP_ERROR_MEMORY and leak nothing. */
#include "check.h"

#include <deepprior.h>
#include <errno.h>
#include <stdatomic.h>

static atomic_int allocations, live;
static int failing = -1; /* which allocation fails, from 0 */

int __real_posix_memalign(void **memory, size_t alignment, size_t size);
void __real_free(void *memory);

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
    if (allocations++ == failing)
        return ENOMEM;
    live++;
    return __real_posix_memalign(memory, alignment, size);
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

enum { SIDE = 40, SLICES = 3, VALUES = SLICES * SIDE * SIDE };

static float noisy[VALUES], result[VALUES];
static dp_stack stack;
static dp_options options;

static int make_input(void **state) {
    (void)state;
    for (int i = 0; i < VALUES; i++)
        noisy[i] = i % SIDE < SIDE / 2 ? 0.3F : 0.7F;
    stack = (dp_stack){1, SIDE, SIDE, 1, noisy, result};
    options = dp_default_options();
    options.steps = 2;
    options.compute.threads = 1;
    return dp_add_noise(&(dp_image){SLICES * SIDE, SIDE, 1, noisy}, 0.1, 0, NULL);
}

static void fail_each_allocation(dp_status (*call)(dp_error *error)) {
    for (int next = 0;; next++) {
        dp_error error = {0};
        int live_before = live;
        allocations = 0;
        failing = next;
        dp_status status = call(&error);
        failing = -1;
        if (live != live_before)
            fail_msg("%d blocks leak when allocation %d fails", live - live_before, next);
        if (allocations <= next) {
            assert_int_equal(status, DP_OK);
            assert_true(next > 0);
            return;
        }
        if (status != DP_ERROR_MEMORY || error.status != status || !*error.message)
            fail_msg("status %d (%s) when allocation %d fails", status, error.message, next);
    }
}

static dp_status fit_and_save(void **bytes, size_t *size, dp_error *error) {
    dp_scan scan = dp_stack_scan(&stack);
    dp_denoiser *denoiser;
    dp_status status = dp_denoiser_create(&scan, &options, &denoiser, error);
    for (dp_progress progress = {0}; !status && !progress.finished;)
        status = dp_denoiser_step(denoiser, &progress, error);
    if (!status && options.method == DP_METHOD_AUTO)
        status = dp_denoiser_save_model(denoiser, bytes, size, error);
    dp_denoiser_destroy(denoiser);
    return status;
}

static dp_status denoise(dp_error *error) {
    void *bytes = NULL;
    size_t size;
    dp_status status = fit_and_save(&bytes, &size, error);
    dp_free(bytes);
    return status;
}

static void auto_on_an_image(void **state) {
    (void)state;
    options.truth = &(dp_image){SIDE, SIDE, 1, noisy};
    fail_each_allocation(denoise);
}

static void auto_on_a_volume(void **state) {
    (void)state;
    stack.slices = SLICES;
    options.effort = DP_EFFORT_FAST;
    fail_each_allocation(denoise);
}

static void auto_in_colour_with_sigma(void **state) {
    (void)state;
    stack.channels = 3;
    options.effort = DP_EFFORT_FAST;
    options.sigma = 0.1;
    fail_each_allocation(denoise);
}

static void saved_model(void **state) {
    (void)state;
    options.effort = DP_EFFORT_FAST;
    void *model = NULL;
    size_t model_size = 0;
    assert_int_equal(fit_and_save(&model, &model_size, NULL), DP_OK);
    options.steps = 0;
    options.model = model;
    options.model_size = model_size;
    fail_each_allocation(denoise);
    dp_free(model);
}

static void paper(void **state) {
    (void)state;
    options.method = DP_METHOD_PAPER;
    options.steps = 1;
    fail_each_allocation(denoise);
}

static dp_status run_sweep(dp_error *error) {
    dp_sweep_image image = {.image = {16, 16, 1, noisy}};
    dp_sweep_options chosen = {.inits = "1111", .steps = 1, .sigma = 0.1};
    dp_sweep *running;
    dp_status status = dp_sweep_create(&image, 1, &chosen, &running, error);
    for (dp_progress progress = {0}; !status && !progress.finished;)
        status = dp_sweep_step(running, &progress, error);
    dp_sweep_destroy(running);
    return status;
}

static void sweep(void **state) {
    (void)state;
    fail_each_allocation(run_sweep);
}

static dp_status solve_with(dp_operator *op, dp_error *error) {
    dp_resizing_stack resizing = {stack, SIDE, SIDE};
    resizing.stack.height = op->data_height, resizing.stack.width = op->data_width;
    dp_scan scan = dp_resizing_scan(&resizing);
    dp_denoiser *solver;
    dp_status status = dp_inverse_create(op, &scan, &options, &solver, error);
    for (dp_progress progress = {0}; !status && !progress.finished;)
        status = dp_denoiser_step(solver, &progress, error);
    dp_denoiser_destroy(solver);
    dp_operator_release(op);
    return status;
}

static dp_status reconstruct(dp_error *error) {
    dp_operator op;
    dp_beam beam = {.views = 4, .detectors = SIDE};
    dp_status status = dp_radon_operator(SIDE, SIDE, &beam, &options.compute, &op, error);
    return status ? status : solve_with(&op, error);
}

static dp_status deblur(dp_error *error) {
    dp_operator op;
    dp_status status = dp_gaussian_blur_operator(SIDE, SIDE, 0.5, &options.compute, &op, error);
    return status ? status : solve_with(&op, error);
}

static void inverse_problems(void **state) {
    (void)state;
    fail_each_allocation(reconstruct);
    fail_each_allocation(deblur);
    options.method = DP_METHOD_FBP;
    options.steps = 0;
    fail_each_allocation(reconstruct);
}

static dp_status use_tools(dp_error *error) {
    dp_scan scan = dp_stack_scan(&stack);
    double sigma;
    dp_metrics metrics;
    dp_status status = dp_estimate_noise(&(dp_image){SIDE, SIDE, 1, noisy}, &sigma, result, error);
    if (!status)
        status = dp_add_scan_noise(&scan, 1, 0, error);
    return status ? status : dp_compare_scans(&scan, &scan, 0, &metrics, error);
}

static void tools(void **state) {
    (void)state;
    fail_each_allocation(use_tools);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(auto_on_an_image, make_input),
        cmocka_unit_test_setup(auto_on_a_volume, make_input),
        cmocka_unit_test_setup(auto_in_colour_with_sigma, make_input),
        cmocka_unit_test_setup(saved_model, make_input),
        cmocka_unit_test_setup(paper, make_input),
        cmocka_unit_test_setup(sweep, make_input),
        cmocka_unit_test_setup(inverse_problems, make_input),
        cmocka_unit_test_setup(tools, make_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
