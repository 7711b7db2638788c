#include "backend/backend.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

dp_status dp_engine_create(const dp_graph *graph, dp_engine_use use, const dp_compute *compute,
                           dp_engine **engine, dp_error *error) {
    *engine = NULL;
    if (graph->fault)
        return dp_fail(error, DP_ERROR_ARGUMENT, "the network has %s", graph->fault);
    if (compute->device == DP_DEVICE_CUDA)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "this version has no CUDA back end; use the device cpu");
    const char *kernels = compute->kernels ? compute->kernels : getenv("DEEPPRIOR_KERNELS");
    if (kernels && strcmp(kernels, "reference") == 0)
        return dp_reference_create(graph, use, engine, error);
    return dp_cpu_create(graph, use, kernels && *kernels ? kernels : NULL, compute, engine, error);
}

void dp_engine_run(dp_engine *engine, unsigned parts, const dp_step *step) {
    engine->backend->run(engine, parts, step);
}

void dp_engine_destroy(dp_engine *engine) {
    if (engine)
        engine->backend->destroy(engine);
}

void *dp_layout_take(dp_layout *layout, size_t count, size_t size) {
    size_t offset = layout->size;
    layout->size += (count * size + DP_ALIGNMENT - 1) / DP_ALIGNMENT * DP_ALIGNMENT;
    return layout->base ? layout->base + offset : NULL;
}

dp_status dp_layout_allocate(dp_layout *layout, dp_error *error) {
    dp_status status = dp_require_memory(layout->size, error);
    if (status != DP_OK)
        return status;
    *layout = (dp_layout){.base = dp_alloc(layout->size, 1)};
    return layout->base ? DP_OK : dp_fail_memory(error);
}

void dp_layout_engine(dp_layout *layout, dp_engine *engine, const dp_graph *graph,
                      dp_engine_use use) {
    size_t outputs = dp_shape_size(dp_graph_output_shape(graph));
    engine->parameters = dp_layout_take(layout, graph->block_size, sizeof(float));
    engine->input =
        dp_layout_take(layout, dp_shape_size(dp_graph_input_shape(graph)), sizeof(float));
    engine->output = dp_layout_take(layout, outputs, sizeof(float));
    if (use == DP_FOR_INFERENCE)
        return;
    engine->gradients = dp_layout_take(layout, graph->block_size, sizeof(float));
    engine->first_moments = dp_layout_take(layout, graph->block_size, sizeof(float));
    engine->second_moments = dp_layout_take(layout, graph->block_size, sizeof(float));
    engine->target = dp_layout_take(layout, outputs, sizeof(float));
    engine->loss_weights = dp_layout_take(layout, outputs, sizeof(float));
}
