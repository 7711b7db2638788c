#include "model/saved.h"

#include "base/error.h"
#include "base/memory.h"
#include "model/safetensors.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Raise the version whenever the network or the meaning of its inputs changes. */
#define FAMILY "deepprior-auto/"
#define FORMAT FAMILY "1"

enum { WIDEST = 256 };

static void add_vector(dp_tensor_set *set, const char *name, const float *data, size_t count) {
    dp_tensor *tensor = &set->tensors[set->count++];
    *tensor = (dp_tensor){.rank = 1, .shape = {count}, .data = data};
    (void)snprintf(tensor->name, sizeof tensor->name, "%s", name);
}

/* The file's tensors, pointing into `model`. */
static void list_tensors(const dp_model *model, const dp_graph *graph, const float *stacked,
                         dp_tensor_set *set) {
    *set = (dp_tensor_set){.format = FORMAT};
    add_vector(set, "stacked", stacked, 1);
    add_vector(set, "noise.sigma", &model->noise.sigma, 1);
    add_vector(set, "noise.bands", model->noise.bands, DP_NOISE_BANDS);
    add_vector(set, "noise.channel_correlation", &model->noise.channel_correlation, 1);
    for (int i = 0; i < graph->parameter_count; i++) {
        const dp_parameter *p = &graph->parameters[i];
        add_vector(set, p->name, model->parameters + p->offset, p->size);
        if (p->kind == DP_CONV_WEIGHT) {
            dp_tensor *tensor = &set->tensors[set->count - 1];
            size_t shape[DP_MAX_RANK] = {p->kernel, p->kernel, p->inputs, p->outputs};
            tensor->rank = DP_MAX_RANK;
            memcpy(tensor->shape, shape, sizeof shape);
        }
    }
}

dp_status dp_model_save(const dp_model *model, void **bytes, size_t *size, dp_error *error) {
    dp_graph graph;
    dp_small_network(&graph, &model->shape, 1, DP_SMALL_MULTIPLE);
    float stacked = model->stacked;
    dp_tensor_set set;
    list_tensors(model, &graph, &stacked, &set);
    return dp_safetensors_write(&set, bytes, size, error);
}

/* 0 if the bias is absent or absurd. */
static int layer_width(const dp_tensor_set *file, const char *bias) {
    const dp_tensor *tensor = dp_find_tensor(file, bias);
    return tensor && tensor->rank == 1 && tensor->shape[0] <= WIDEST ? (int)tensor->shape[0] : 0;
}

static bool read_shape(const dp_tensor_set *file, dp_small_shape *shape) {
    *shape = (dp_small_shape){layer_width(file, "head.bias"),
                              {layer_width(file, "enter0.bias"), layer_width(file, "enter1.bias"),
                               layer_width(file, "enter2.bias")}};
    return (shape->channels == 1 || shape->channels == 3) && shape->widths[0] && shape->widths[1] &&
           shape->widths[2];
}

static bool copy_tensor(const dp_tensor *stored, const dp_tensor *wanted) {
    if (!stored || stored->rank != wanted->rank ||
        memcmp(stored->shape, wanted->shape, wanted->rank * sizeof(size_t)) != 0)
        return false;
    float *values = (float *)wanted->data;
    memcpy(values, stored->data, dp_tensor_size(wanted));
    for (size_t i = 0; i < dp_tensor_size(wanted) / sizeof *values; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static dp_status read_network(const dp_tensor_set *file, dp_model *model, dp_error *error) {
    dp_graph graph;
    dp_small_network(&graph, &model->shape, 1, DP_SMALL_MULTIPLE);
    model->parameters = dp_alloc(graph.block_size, sizeof(float));
    if (!model->parameters)
        return dp_fail_memory(error);
    float stacked = 0;
    dp_tensor_set wanted;
    list_tensors(model, &graph, &stacked, &wanted);
    for (const dp_tensor *t = wanted.tensors; t < wanted.tensors + wanted.count; t++)
        if (!copy_tensor(dp_find_tensor(file, t->name), t)) {
            dp_free(model->parameters);
            model->parameters = NULL;
            return dp_fail(error, DP_ERROR_DATA,
                           "the model's tensor %s is missing or damaged; save the model again",
                           t->name);
        }
    model->stacked = stacked != 0 && model->shape.channels == 3;
    return DP_OK;
}

dp_status dp_model_load(const void *bytes, size_t size, dp_model *model, dp_error *error) {
    *model = (dp_model){0};
    dp_tensor_set file;
    dp_status status = dp_safetensors_parse(bytes, size, &file, error);
    if (status)
        return status;
    if (strncmp(file.format, FAMILY, strlen(FAMILY)) != 0)
        return dp_fail(error, DP_ERROR_DATA,
                       "the model is another program's; give one that deepprior saved");
    if (strcmp(file.format, FORMAT) != 0)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "the model has the format %s and this version reads " FORMAT
                       "; fit and save it again",
                       file.format);
    if (!read_shape(&file, &model->shape))
        return dp_fail(error, DP_ERROR_DATA, "the model's layers are damaged; save it again");
    return read_network(&file, model, error);
}
