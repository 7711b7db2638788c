/* The paper's network against PyTorch's, and its initializations. */
#include "engines.h"

#include "base/memory.h"
#include "model/paper_net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static dp_graph graph;

static void read_floats(FILE *file, float *values, size_t count) {
    assert_int_equal(fread(values, sizeof *values, count, file), count);
}

static void compare_with_pytorch(const char *kernels) {
    const char *path = getenv("DEEPPRIOR_PARITY");
    FILE *file = fopen(path ? path : "fixtures/parity.f32", "rb");
    assert_non_null(file);
    float header[3];
    read_floats(file, header, 3);
    int side = (int)header[0];
    dp_build_paper_net(&graph, (dp_paper_net){side, side, 3, (int)header[1], (int)header[2], 0});
    dp_engine *engine = engine_for(&graph, DP_FOR_TRAINING, kernels, 0);

    size_t size = (size_t)side * side * 3;
    float *output = dp_alloc(size, sizeof(float));
    float *gradients = dp_alloc(graph.block_size, sizeof(float));
    read_floats(file, engine->input, size);
    read_floats(file, engine->target, size);
    read_floats(file, output, size);
    for (const dp_parameter *p = graph.parameters; p < graph.parameters + graph.parameter_count;
         p++) {
        read_floats(file, engine->parameters + p->offset, p->size);
        read_floats(file, gradients + p->offset, p->size);
    }
    assert_int_equal(fgetc(file), EOF);
    for (size_t i = 0; i < size; i++)
        engine->loss_weights[i] = 1;

    dp_engine_run(engine, DP_FORWARD | DP_BACKWARD, &FIRST_STEP);
    double output_error = dp_relative_error(engine->output, output, size);
    double gradient_error = dp_relative_error(engine->gradients, gradients, graph.block_size);
    print_message("%s: output %.1e, gradient %.1e\n", kernels, output_error, gradient_error);
    /* On the full network PyTorch's own fp32 gradients are off by 1e-3. Under its bf16 autocast
     * even the small network's are off by 0.2. */
    bool narrow = strcmp(engine->precision, "bf16") == 0, small = header[2] < DP_PAPER_LEVELS;
    if (!narrow)
        assert_at_most(output_error, 1e-4);
    if (small) {
        assert_at_most(output_error, 1e-2);
        assert_at_most(gradient_error, narrow ? 0.2 : 1e-4);
    }
    fclose(file);
    dp_free(output);
    dp_free(gradients);
    dp_engine_destroy(engine);
}

static void matches_pytorch(void **state) {
    (void)state;
    compare_with_pytorch("reference");
    for (int i = 0; dp_cpu_kernel_set(i); i++)
        compare_with_pytorch(dp_cpu_kernel_set(i));
}

static void build_full_net(void) {
    dp_build_paper_net(&graph, (dp_paper_net){64, 64, 3, DP_PAPER_WIDTH, DP_PAPER_LEVELS, 0});
}

static void has_the_papers_parameters(void **state) {
    (void)state;
    build_full_net();
    size_t counts[4] = {0};
    for (int i = 0; i < graph.parameter_count; i++)
        counts[graph.parameters[i].kind] += graph.parameters[i].size;
    assert_int_equal(counts[0] + counts[1] + counts[2] + counts[3], 2184307);
    assert_int_equal(counts[DP_CONV_WEIGHT], 2175244);
    assert_int_equal(counts[DP_CONV_BIAS], 2583);
    assert_int_equal(counts[DP_NORM_WEIGHT], 3240);
}

static double expected_mean_square(const dp_parameter *p, int digit) {
    if (digit > 1)
        return digit == 2 ? 1 / 3.0 : digit == 3 ? 1e-4 : 1e-6;
    if (p->kind == DP_NORM_WEIGHT || p->kind == DP_NORM_BIAS)
        return p->kind == DP_NORM_WEIGHT;
    return 1 / (3.0 * p->kernel * p->kernel * p->inputs);
}

static void each_digit_sets_its_own_kind(void **state) {
    (void)state;
    dp_build_paper_net(&graph, (dp_paper_net){64, 64, 3, 32, DP_PAPER_LEVELS, 0});
    float *values = dp_alloc(graph.block_size, sizeof(float));
    for (int i = 0; i < 256; i++) {
        const int digits[] = {1 + i / 64, 1 + i / 16 % 4, 1 + i / 4 % 4, 1 + i % 4};
        dp_initialize_by_code(
            &graph, 1000 * digits[0] + 100 * digits[1] + 10 * digits[2] + digits[3], i, values);
        double ratios[4] = {0}, counts[4] = {0};
        for (int j = 0; j < graph.parameter_count; j++) {
            const dp_parameter *p = &graph.parameters[j];
            double expected = expected_mean_square(p, digits[p->kind]);
            for (const float *v = values + p->offset; v < values + p->offset + p->size; v++)
                ratios[p->kind] += expected > 0 ? *v * *v / expected : *v == 0;
            counts[p->kind] += (double)p->size;
        }
        for (int kind = 0; kind < 4; kind++)
            assert_near(ratios[kind] / counts[kind], 1, 5 * sqrt(2 / counts[kind]));
    }
    dp_free(values);
}

/* With 4442 the signal is a millionth of the norms' biases. It must survive every kernel set. */
static void small_signals_survive_large_biases(void **state) {
    (void)state;
    dp_build_paper_net(&graph, (dp_paper_net){32, 32, 3, 16, 2, 0});
    dp_engine *expected = engine_for(&graph, DP_FOR_TRAINING, "reference", 0);
    const dp_parameter *mix = &graph.parameters[graph.parameter_count - 6];
    assert_string_equal(mix->name, "levels.0.mix.conv.weight");
    for (int i = -1; i < 0 || dp_cpu_kernel_set(i); i++) {
        dp_engine *e =
            i < 0 ? expected : engine_for(&graph, DP_FOR_TRAINING, dp_cpu_kernel_set(i), 0);
        dp_fill_case(&graph, e);
        dp_initialize_by_code(&graph, 4442, 1, e->parameters);
        dp_engine_run(e, DP_FORWARD | DP_BACKWARD, &FIRST_STEP);
        if (e == expected)
            continue;
        assert_at_most(dp_relative_error(e->gradients + mix->offset,
                                         expected->gradients + mix->offset, mix->size),
                       0.03);
        dp_engine_destroy(e);
    }
    dp_engine_destroy(expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_pytorch),
        cmocka_unit_test(has_the_papers_parameters),
        cmocka_unit_test(each_digit_sets_its_own_kind),
        cmocka_unit_test(small_signals_survive_large_biases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
