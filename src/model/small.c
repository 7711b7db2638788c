#include "model/small.h"

#include "base/random.h"

#include <math.h>

static const float SLOPE = 0.2F;

static dp_value layer(dp_graph *graph, dp_value x, int outputs, int stride, const char *name) {
    dp_conv_spec spec = {.outputs = outputs, .kernel = 3, .stride = stride};
    return dp_leaky(graph, dp_conv(graph, x, spec, name), SLOPE);
}

static dp_value mix(dp_graph *graph, dp_value x, int outputs, const char *name) {
    return dp_conv(graph, x, (dp_conv_spec){.outputs = outputs, .kernel = 1, .stride = 1}, name);
}

void dp_small_network(dp_graph *graph, const dp_small_shape *shape, int batch, int side) {
    static const char *const ENTER[] = {"enter0", "enter1", "enter2"};
    static const char *const ENCODE[] = {"encode0", "encode1", "encode2"};
    static const char *const NARROW[] = {"narrow0", "narrow1"};
    static const char *const DECODE[] = {"decode0", "decode1"};

    dp_value skips[DP_SMALL_LEVELS];
    dp_value x =
        dp_graph_begin(graph, (dp_shape){batch, side, side, DP_SMALL_FEATURES * shape->channels});
    for (int level = 0; level < DP_SMALL_LEVELS; level++) {
        x = layer(graph, x, shape->widths[level], level ? 2 : 1, ENTER[level]);
        x = skips[level] = layer(graph, x, shape->widths[level], 1, ENCODE[level]);
    }
    for (int level = DP_SMALL_LEVELS - 2; level >= 0; level--) {
        x = dp_upsample_nearest(graph, mix(graph, x, shape->widths[level], NARROW[level]));
        x = layer(graph, dp_add(graph, skips[level], x), shape->widths[level], 1, DECODE[level]);
    }
    mix(graph, x, shape->channels, "head");
}

/* Small weights: Muon's steps have a fixed size, and soon outweigh a start that is only noise. */
void dp_small_initialize(const dp_graph *graph, uint64_t key, float *parameters) {
    int head = graph->nodes[graph->node_count - 1].weight;
    for (int p = 0; p < graph->parameter_count; p++) {
        const dp_parameter *parameter = &graph->parameters[p];
        float fan_in = (float)(parameter->kernel * parameter->kernel * parameter->inputs);
        float bound = parameter->kind == DP_CONV_BIAS ? 0 : (p == head ? 0.1F : 0.5F);
        for (size_t i = parameter->offset; i < parameter->offset + parameter->size; i++)
            parameters[i] = bound / sqrtf(fan_in) * (2 * dp_uniform(key, i) - 1);
    }
}
