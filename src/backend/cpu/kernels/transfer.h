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
        for (int c = 0; c < to.channels; c += DUO)
            put(to, y, x, c, from == OUTSIDE ? (duo){0} : get(to, y, from - r.x, c));
        x = x + 1 == inside.first ? inside.end : x + 1;
    }
}

/* `r` may reach past the image. */
static void load_activation(plane to, const dp_cpu_operand *operand, rect r, span channels,
                            edge mode) {
    const dp_cpu_tensor *tensor = operand->tensor;
    plane from = tensor_plane(tensor, tensor->values, r.image, channels);
    for (int y = 0; y < r.height; y++) {
        int source_y = source_index(r.y + y, tensor->shape.height, mode);
        interior inside = interior_of(r, source_y, tensor->shape.width);
        for (int c = 0; c < channels.count; c += DUO) {
            duo upper = load_duo(tensor->scale + channels.first + c), lower;
            duo upper_shift = load_duo(operand->upper_shift + channels.first + c);
            duo lower_shift = load_duo(operand->lower_shift + channels.first + c);
            BOTH(i) lower.v[i] = upper.v[i] * operand->spec->slope;
            for (int x = inside.first; x < inside.end; x++) {
                duo d = get_and_look_ahead(from, source_y, r.x + x, c);
                BOTH(i)
                d.v[i] = maximum(d.v[i] * upper.v[i] + upper_shift.v[i],
                                 d.v[i] * lower.v[i] + lower_shift.v[i]);
                put(to, y, x, c, d);
            }
        }
        pad_row(to, y, r, inside, tensor->shape.width, mode);
    }
}

typedef struct norm_adjoint {
    duo gradient_gain, value_gain, shift;
} norm_adjoint;

INLINE norm_adjoint norm_adjoint_of(const dp_cpu_tensor *tensor, int c) {
    return (norm_adjoint){load_duo(tensor->gradient_gain + c), load_duo(tensor->value_gain + c),
                          load_duo(tensor->gradient_shift + c)};
}

INLINE duo through_norm(const norm_adjoint *a, duo gradient, duo value) {
    BOTH(i)
    gradient.v[i] =
        a->gradient_gain.v[i] * gradient.v[i] + (a->value_gain.v[i] * value.v[i] + a->shift.v[i]);
    return gradient;
}

/* The gradient of the tensor's raw values, and zero past the image. */
static void load_gradient(plane to, const dp_cpu_tensor *tensor, rect r) {
    plane gradient = tensor_plane(tensor, tensor->gradient, r.image, all_channels(tensor));
    plane values = gradient;
    values.data = tensor_plane(tensor, tensor->values, r.image, all_channels(tensor)).data;
    for (int y = 0; y < r.height; y++) {
        int source_y = source_index(r.y + y, tensor->shape.height, EDGE_ZERO);
        interior inside = interior_of(r, source_y, tensor->shape.width);
        for (int c = 0; c < gradient.channels; c += DUO) {
            norm_adjoint adjoint = norm_adjoint_of(tensor, c);
            if (tensor->spec->normalized)
                for (int x = inside.first; x < inside.end; x++)
                    put(to, y, x, c,
                        through_norm(&adjoint, get_and_look_ahead(gradient, source_y, r.x + x, c),
                                     get_and_look_ahead(values, source_y, r.x + x, c)));
            else
                for (int x = inside.first; x < inside.end; x++)
                    put(to, y, x, c, get_and_look_ahead(gradient, source_y, r.x + x, c));
        }
        pad_row(to, y, r, inside, tensor->shape.width, EDGE_ZERO);
    }
}

/* Stores floats plus the op's bias as its output, and adds to the moments. */
static void store_output(const dp_cpu_op *op, rect r, span channels, plane from, sums moments) {
    plane to = tensor_plane(op->output, op->output->values, r.image, channels);
    for (int y = 0; y < r.height; y++)
        for (int c = 0; c < channels.count; c += DUO) {
            duo bias = load_duo(op->bias + channels.first + c), sum = {0}, squares = {0};
            for (int x = 0; x < r.width; x++) {
                duo d = load_duo(float_at(from, y, x, c));
                BOTH(i) {
                    d.v[i] += bias.v[i];
                    sum.v[i] += d.v[i];
                    squares.v[i] += d.v[i] * d.v[i];
                }
                put(to, r.y + y, r.x + x, c, d);
            }
            add_sums(moments, c, channels.count, sum, squares);
        }
}

/* Takes floats, the gradient of the operand's activation, back through it into the tensor's
 * gradient, and adds to the sums that the norm's adjoint needs. */
static void store_gradient(const dp_cpu_operand *operand, rect r, span channels, plane from,
                           sums totals) {
    const dp_cpu_tensor *tensor = operand->tensor;
    plane gradient = tensor_plane(tensor, tensor->gradient, r.image, channels);
    plane values = gradient;
    values.data = tensor_plane(tensor, tensor->values, r.image, channels).data;
    bool adds = operand->spec->adds_to_gradient;
    vec slope = splat(operand->spec->slope);
    for (int y = 0; y < r.height; y++)
        for (int c = 0; c < channels.count; c += DUO) {
            duo scale = load_duo(tensor->scale + channels.first + c);
            duo shift = load_duo(tensor->shift + channels.first + c);
            duo sum = {0}, correlation = {0};
            for (int x = 0; x < r.width; x++) {
                duo value = get_and_look_ahead(values, r.y + y, r.x + x, c),
                    g = load_duo(float_at(from, y, x, c));
                BOTH(i)
                g.v[i] =
                    where_positive(value.v[i] * scale.v[i] + shift.v[i], g.v[i], g.v[i] * slope);
                if (adds) {
                    duo earlier = get_and_look_ahead(gradient, r.y + y, r.x + x, c);
                    BOTH(i) g.v[i] += earlier.v[i];
                }
                put(gradient, r.y + y, r.x + x, c, g);
                BOTH(i) {
                    sum.v[i] += g.v[i];
                    correlation.v[i] += g.v[i] * value.v[i];
                }
            }
            add_sums(totals, c, channels.count, sum, correlation);
        }
}
