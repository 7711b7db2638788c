/* Moves tiles between tensors and scratch. Norms, activations and their adjoints happen on the way,
 * so that they cost no pass over memory. */
#pragma once

#include "backend/cpu/kernels/tile.h"

typedef enum edge { EDGE_ZERO, EDGE_REFLECT, EDGE_REPEAT } edge;
enum { OUTSIDE = -1 };

INLINE int source_index(int index, int size, edge mode) {
    if (index >= 0 && index < size)
        return index;
    if (mode == EDGE_ZERO)
        return OUTSIDE;
    return mode == EDGE_REFLECT ? dp_reflect(index, size) : dp_clamp(index, 0, size - 1);
}

/* Columns [first, end) of a row lie inside the image. */
typedef struct interior {
    int first, end;
} interior;

INLINE interior interior_of(rect r, int source_y, int width) {
    if (source_y == OUTSIDE)
        return (interior){0, 0};
    return (interior){dp_max(-r.x, 0), dp_min(r.width, width - r.x)};
}

/* Completes a row from its interior, which holds every pixel that the edge refers to. */
INLINE void pad_row(plane to, int y, rect r, interior inside, int width, edge mode) {
    for (int x = inside.first ? 0 : inside.end; x < r.width;) {
        int from = inside.end ? source_index(r.x + x, width, mode) : OUTSIDE;
        for (int c = 0; c < to.channels; c += VEC)
            put(to, y, x, c, from == OUTSIDE ? splat(0) : get(to, y, from - r.x, c));
        x = x + 1 == inside.first ? inside.end : x + 1;
    }
}

/* `r` may reach past the image. */
static void load_activation(plane to, const dp_cpu_operand *operand, rect r, span channels,
                            edge mode) {
    const dp_cpu_tensor *tensor = operand->tensor;
    plane from = tensor_plane(tensor, tensor->values, r.image, channels);
    const float *scale = tensor->scale + channels.first;
    const float *upper = operand->upper_shift + channels.first;
    const float *lower = operand->lower_shift + channels.first;
    float slope = operand->spec->slope;
    for (int y = 0; y < r.height; y++) {
        int source_y = source_index(r.y + y, tensor->shape.height, mode);
        interior inside = interior_of(r, source_y, tensor->shape.width);
        for (int x = inside.first; x < inside.end; x++)
            for (int c = 0; c < channels.count; c += VEC) {
                vec v = get(from, source_y, r.x + x, c) * load(scale + c);
                put(to, y, x, c, maximum(v + load(upper + c), v * slope + load(lower + c)));
            }
        pad_row(to, y, r, inside, tensor->shape.width, mode);
    }
}

/* The gradient of the tensor's raw values, and zero past the image. */
static void load_gradient(plane to, const dp_cpu_tensor *tensor, rect r) {
    plane gradient = tensor_plane(tensor, tensor->gradient, r.image, all_channels(tensor));
    plane values = tensor_plane(tensor, tensor->values, r.image, all_channels(tensor));
    const float *gain = tensor->gradient_gain, *value_gain = tensor->value_gain;
const float *shift = tensor->gradient_shift;
bool normalized = tensor->spec->normalized;
    for (int y = 0; y < r.height; y++) {
        int source_y = source_index(r.y + y, tensor->shape.height, EDGE_ZERO);
        interior inside = interior_of(r, source_y, tensor->shape.width);
        for (int x = inside.first; x < inside.end; x++)
            for (int c = 0; c < gradient.channels; c += VEC) {
                vec g = get(gradient, source_y, r.x + x, c);
                if (normalized)
                    g = load(gain + c) * g +
                        (load(value_gain + c) * get(values, source_y, r.x + x, c) + load(shift + c));
                put(to, y, x, c, g);
            }
        pad_row(to, y, r, inside, tensor->shape.width, EDGE_ZERO);
    }
}

/* Stores floats plus the op's bias as its output, and adds to the moments. */
static void store_output(const dp_cpu_op *op, rect r, span channels, plane from, sums moments) {
    plane to = tensor_plane(op->output, op->output->values, r.image, channels);
    for (int y = 0; y < r.height; y++)
        for (int c = 0; c < channels.count; c += VEC) {
            vec bias = load(op->bias + channels.first + c), sum = splat(0), squares = splat(0);
            for (int x = 0; x < r.width; x++) {
                vec v = load(at(from, y, x, c)) + bias;
                put(to, r.y + y, r.x + x, c, v);
                sum += v;
                squares += v * v;
            }
            add_sums(moments, c, sum, squares);
        }
}

/* Takes floats, the gradient of the operand's activation, back through it into the tensor's
 * gradient, and adds to the sums that the norm's adjoint needs. */
static void store_gradient(const dp_cpu_operand *operand, rect r, span channels, plane from,
                           sums totals) {
    const dp_cpu_tensor *tensor = operand->tensor;
    plane gradient = tensor_plane(tensor, tensor->gradient, r.image, channels);
    plane values = tensor_plane(tensor, tensor->values, r.image, channels);
    bool adds = operand->spec->adds_to_gradient;
    vec slope = splat(operand->spec->slope);
    for (int y = 0; y < r.height; y++)
        for (int c = 0; c < channels.count; c += VEC) {
            vec scale = load(tensor->scale + channels.first + c);
            vec shift = load(tensor->shift + channels.first + c);
            vec sum = splat(0), correlation = splat(0);
            for (int x = 0; x < r.width; x++) {
                vec v = get(values, r.y + y, r.x + x, c), g = load(at(from, y, x, c));
                g = where_positive(v * scale + shift, g, g * slope);
                if (adds)
                    g += get(gradient, r.y + y, r.x + x, c);
                put(gradient, r.y + y, r.x + x, c, g);
                sum += g;
                correlation += g * v;
            }
            add_sums(totals, c, sum, correlation);
        }
}
