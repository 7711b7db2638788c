#include "model/paper_net.h"

#include "base/random.h"

#include <math.h>
#include <stdio.h>

enum { SKIP_CHANNELS = 4 };

typedef struct layer_name {
    char text[32];
} layer_name;

static layer_name name_of(int level, const char *block, const char *suffix) {
    layer_name name;
    snprintf(name.text, sizeof name.text, "levels.%d.%s%s", level, block, suffix);
    return name;
}

static dp_value block(dp_graph *graph, dp_value x, int outputs, int kernel, int stride, int level,
                      const char *name) {
    dp_conv_spec conv = {outputs, kernel, stride, DP_PAD_REFLECT};
    x = dp_conv(graph, x, conv, name_of(level, name, ".conv").text);
    return dp_leaky(graph, dp_norm(graph, x, name_of(level, name, ".norm").text), 0.2F);
}

static dp_value levels_from(dp_graph *graph, dp_value x, dp_paper_net net, int level) {
    if (level == net.levels)
        return x;
    dp_value skip = block(graph, x, SKIP_CHANNELS, 1, 1, level, "skip");
    x = block(graph, x, net.channels, 3, 2, level, "down");
    x = block(graph, x, net.channels, 3, 1, level, "encode");
    x = dp_upsample_bilinear(graph, levels_from(graph, x, net, level + 1));
    x = dp_norm(graph, dp_concat(graph, skip, x), name_of(level, "join", "").text);
    x = block(graph, x, net.channels, 3, 1, level, "decode");
    return block(graph, x, net.channels, 1, 1, level, "mix");
}

void dp_build_paper_net(dp_graph *graph, dp_paper_net net) {
    dp_value x =
        dp_graph_begin(graph, (dp_shape){1, net.height, net.width, DP_PAPER_CODE_CHANNELS});
    x = levels_from(graph, dp_jitter(graph, x, net.jitter), net, 0);
    dp_sigmoid(graph, dp_conv(graph, x, (dp_conv_spec){net.outputs, 1, 1, DP_PAD_ZERO}, "head"));
}

static void initialize(const dp_parameter *parameter, int digit, uint64_t key, float *values) {
    bool is_norm = parameter->kind == DP_NORM_WEIGHT || parameter->kind == DP_NORM_BIAS;
    float fan_in = (float)(parameter->kernel * parameter->kernel * parameter->inputs);
    float bound = digit == 2 ? 1 : 1 / sqrtf(fan_in);
    if (digit > 2)
        dp_fill_normal(values, parameter->size, key, 0);
    for (size_t i = 0; i < parameter->size; i++)
        if (digit > 2)
            values[i] *= digit == 3 ? 0.01F : 0.001F;
        else if (digit == 1 && is_norm)
            values[i] = parameter->kind == DP_NORM_WEIGHT ? 1 : 0;
        else
            values[i] = bound * (2 * dp_uniform(key, i) - 1);
}

void dp_initialize_by_code(const dp_graph *graph, int code, uint64_t key, float *parameters) {
    const int digits[] = {[DP_CONV_WEIGHT] = code / 1000,
                          [DP_CONV_BIAS] = code / 100 % 10,
                          [DP_NORM_WEIGHT] = code / 10 % 10,
                          [DP_NORM_BIAS] = code % 10};
    for (int i = 0; i < graph->parameter_count; i++) {
        const dp_parameter *parameter = &graph->parameters[i];
        initialize(parameter, digits[parameter->kind], dp_random(key, i),
                   parameters + parameter->offset);
    }
}
