#include "check.h"

#include "backend/backend.h"
#include "base/numbers.h"
#include "base/random.h"
#include "operator/operator.h"

#include <stdlib.h>
#include <string.h>

enum { HEIGHT = 45, WIDTH = 70, CASES = 10 };

static float *noise(size_t count, uint64_t key) {
    float *values = calloc(count, sizeof *values);
    dp_fill_normal(values, count, key, 0);
    return values;
}

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static dp_operator make_case(int index, const dp_compute *compute) {
    static const double ANGLES[] = {-31, 0, 45, 90, 135.5, 200, 721};
    static const dp_beam BEAMS[] = {
        {.views = 23, 70},
        {7, 51, ANGLES, .shift = 3.3, .spacing = 2.5},
        {9, 200, .arc = 100, .spacing = 0.3},
        {31, 90, .source_distance = 90},
        {7, 130, ANGLES, .shift = -7.5, .spacing = 0.5, .source_distance = 60},
    };
    float values[HEIGHT * WIDTH];
    for (int i = 0; i < HEIGHT * WIDTH; i++)
        values[i] = fmaxf(dp_uniform(1, i) - 0.3F, 0);
    dp_operator op;
    dp_status status =
        index == 0   ? dp_mask_operator(&(dp_image){HEIGHT, WIDTH, 1, values}, &op, NULL)
        : index <= 2 ? dp_downsample_operator(11, 2 * index, 2 + index, compute, &op, NULL)
        : index == 3
            ? dp_blur_operator(HEIGHT, WIDTH, &(dp_image){4, 7, 1, values}, compute, &op, NULL)
        : index == 4 ? dp_gaussian_blur_operator(HEIGHT, WIDTH, 2.2, compute, &op, NULL)
                     : dp_radon_operator(HEIGHT, WIDTH, &BEAMS[index - 5], compute, &op, NULL);
    assert_int_equal(status, DP_OK);
    return op;
}

/* A x for a random x, and then the adjoint of that, in one array. */
static float *there_and_back(int index, const dp_compute *compute, size_t *count) {
    dp_operator op = make_case(index, compute);
    size_t pixels = dp_operator_pixels(&op), measurements = dp_operator_measurements(&op);
    float *x = noise(pixels, 2), *both = noise(*count = measurements + pixels, 3);
    op.forward(op.context, x, both);
    op.adjoint(op.context, both, both + measurements);
    free(x);
    dp_operator_release(&op);
    return both;
}

static void adjoints_pass_the_dot_product_test(void **state) {
    (void)state;
    for (int set = 0; dp_cpu_kernel_set(set); set++)
        for (int index = 0; index < CASES; index++) {
            dp_operator op = make_case(index, &(dp_compute){.threads = 1, dp_cpu_kernel_set(set)});
            size_t pixels = dp_operator_pixels(&op), measurements = dp_operator_measurements(&op);
            float *x = noise(pixels, 4), *y = noise(measurements, 5);
            float *ax = noise(measurements, 6), *ay = noise(pixels, 7);
            op.forward(op.context, x, ax);
            op.adjoint(op.context, y, ay);
            /* Against the size that the products of random vectors have, not their bound. */
            assert_near(dot(ax, y, measurements), dot(x, ay, pixels),
                        1e-5 * sqrt(dot(ax, ax, measurements)));
            free(x), free(y), free(ax), free(ay);
            dp_operator_release(&op);
        }
}

static void threads_change_nothing_and_kernel_sets_little(void **state) {
    (void)state;
    for (int index = 0; index < CASES; index++) {
        size_t count;
        float *plain = there_and_back(index, &(dp_compute){.threads = 1, "generic"}, &count);
        for (int set = 0; dp_cpu_kernel_set(set); set++) {
            const char *kernels = dp_cpu_kernel_set(set);
            float *one = there_and_back(index, &(dp_compute){.threads = 1, kernels}, &count);
            float *three = there_and_back(index, &(dp_compute){.threads = 3, kernels}, &count);
            assert_memory_equal(one, three, count * sizeof *one);
            for (size_t i = 0; i < count; i++)
                one[i] -= plain[i];
            assert_at_most(sqrt(dot(one, one, count) / dot(plain, plain, count)), 1e-4);
            free(one), free(three);
        }
        free(plain);
    }
}

/* An operator of the caller's own: the means of horizontal pairs. */
enum { SIDE = 32, PAIRS = SIDE * SIDE / 2 };

static void average_pairs(void *context, const float *image, float *data) {
    (void)context;
    for (size_t i = 0; i < PAIRS; i++)
        data[i] = (image[2 * i] + image[2 * i + 1]) / 2;
}

static void spread_pairs(void *context, const float *data, float *image) {
    for (int i = 0; i < 2 * PAIRS; i++)
        image[i] = *(const float *)context * data[i / 2];
}

static dp_status solve_pairs(float adjoint_weight, const float *data, float *image) {
    dp_operator op = {
        SIDE, SIDE, SIDE, SIDE / 2, average_pairs, spread_pairs, .context = &adjoint_weight};
    dp_resizing_stack stack = {{1, SIDE, SIDE / 2, 1, data, image}, SIDE, SIDE};
    dp_scan scan = dp_resizing_scan(&stack);
    dp_options options = dp_default_options();
    options.steps = 100, options.sigma = 1e-3, options.compute.threads = 1;
    dp_denoiser *solver;
    dp_status status = dp_inverse_create(&op, &scan, &options, &solver, NULL);
    for (dp_progress progress = {0}; !status && !progress.finished;)
        status = dp_denoiser_step(solver, &progress, NULL);
    dp_denoiser_destroy(solver);
    return status;
}

static void a_callers_operator_is_inverted_unless_its_adjoint_is_wrong(void **state) {
    (void)state;
    float truth[SIDE * SIDE], data[PAIRS], image[SIDE * SIDE];
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            truth[y * SIDE + x] = tanhf(hypotf((float)y - 15, (float)x - 14) - 9);
    average_pairs(NULL, truth, data);
    assert_int_equal(solve_pairs(1, data, image), DP_ERROR_ARGUMENT);
    assert_int_equal(solve_pairs(0.5F, data, image), DP_OK);
    double solved = 0, repeated = 0;
    for (int i = 0; i < SIDE * SIDE; i++) {
        solved += pow(image[i] - truth[i], 2);
        repeated += pow(data[i / 2] - truth[i], 2);
    }
    assert_at_most(solved, repeated / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adjoints_pass_the_dot_product_test),
        cmocka_unit_test(threads_change_nothing_and_kernel_sets_little),
        cmocka_unit_test(a_callers_operator_is_inverted_unless_its_adjoint_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
