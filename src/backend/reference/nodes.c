#include "backend/reference/nodes.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>

typedef struct position {
    int image, y, x;
} position;

static position position_of(dp_shape shape, size_t pixel) {
    return (position){(int)(pixel / shape.width / shape.height),
                      (int)(pixel / shape.width % shape.height), (int)(pixel % shape.width)};
}

static size_t index_of(dp_shape shape, int image, int y, int x) {
    return (((size_t)image * shape.height + y) * shape.width + x) * shape.channels;
}

/* out[to...] += weight * in[from...] over `count` values, or its adjoint. */
static void link(const dp_reference_tensor *out, size_t to, const dp_reference_tensor *in,
                 size_t from, size_t count, double weight, bool backward) {
    for (size_t i = 0; i < count; i++)
        if (backward)
            in->gradient[from + i] += weight * out->gradient[to + i];
        else
            out->values[to + i] += weight * in->values[from + i];
}

static void conv_tap(const dp_reference_node *n, size_t to, size_t from, int tap, bool backward) {
    const dp_reference_tensor *in = &n->inputs[0];
    size_t inputs = in->shape.channels, outputs = n->output.shape.channels;
    for (size_t i = 0; i < inputs; i++) {
        size_t row = (tap * inputs + i) * outputs;
        link(&n->output, to, &n->weight, row, outputs, in->values[from + i], backward);
        for (size_t o = 0; backward && o < outputs; o++)
            in->gradient[from + i] += n->weight.values[row + o] * n->output.gradient[to + o];
    }
}

static void conv(const dp_reference_node *n, bool backward) {
    dp_conv_spec spec = n->node->conv;
    dp_shape in = n->inputs[0].shape, out = n->output.shape;
    for (size_t pixel = 0; pixel < dp_shape_pixels(out); pixel++) {
        position at = position_of(out, pixel);
        link(&n->output, pixel * out.channels, &n->bias, 0, out.channels, 1, backward);
        for (int tap = 0; tap < spec.kernel * spec.kernel; tap++) {
            int y = at.y * spec.stride + tap / spec.kernel - spec.kernel / 2;
            int x = at.x * spec.stride + tap % spec.kernel - spec.kernel / 2;
            bool inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
            size_t from = index_of(in, at.image, dp_reflect(y, in.height), dp_reflect(x, in.width));
            if (inside || spec.padding == DP_PAD_REFLECT)
                conv_tap(n, pixel * out.channels, from, tap, backward);
        }
    }
}

static void norm_channel(const dp_reference_node *n, size_t c, bool backward) {
    const dp_reference_tensor *in = &n->inputs[0], *out = &n->output;
    size_t size = dp_shape_size(in->shape), stride = in->shape.channels;
    double count = (double)dp_shape_pixels(in->shape), mean = 0, variance = 0;
    for (size_t i = c; i < size; i += stride)
        mean += in->values[i] / count;
    for (size_t i = c; i < size; i += stride)
        variance += (in->values[i] - mean) * (in->values[i] - mean) / count;
    double inverse = 1 / sqrt(variance + DP_NORM_EPSILON), scale = n->weight.values[c] * inverse;
    if (!backward) {
        for (size_t i = c; i < size; i += stride)
            out->values[i] += scale * (in->values[i] - mean) + n->bias.values[c];
        return;
    }
    double sum = 0, correlation = 0;
    for (size_t i = c; i < size; i += stride) {
        sum += out->gradient[i];
        correlation += out->gradient[i] * (in->values[i] - mean) * inverse;
    }
    n->bias.gradient[c] += sum;
    n->weight.gradient[c] += correlation;
    for (size_t i = c; i < size; i += stride) {
        double standardized = (in->values[i] - mean) * inverse;
        in->gradient[i] += scale * (out->gradient[i] - (sum + standardized * correlation) / count);
    }
}

/* Each fine pixel mixes its own coarse pixel with the next nearest, along both axes. */
static void upsample(const dp_reference_node *n, double neighbours_share, bool backward) {
    dp_shape in = n->inputs[0].shape, out = n->output.shape;
    const double shares[2] = {1 - neighbours_share, neighbours_share};
    for (size_t pixel = 0; pixel < dp_shape_pixels(out); pixel++) {
        position at = position_of(out, pixel);
        int ys[2] = {at.y / 2, dp_clamp(at.y / 2 + (at.y % 2 ? 1 : -1), 0, in.height - 1)};
        int xs[2] = {at.x / 2, dp_clamp(at.x / 2 + (at.x % 2 ? 1 : -1), 0, in.width - 1)};
        for (int i = 0; i < 4; i++)
            link(&n->output, pixel * out.channels, &n->inputs[0],
                 index_of(in, at.image, ys[i / 2], xs[i % 2]), out.channels,
                 shares[i / 2] * shares[i % 2], backward);
    }
}

static void concat(const dp_reference_node *n, bool backward) {
    size_t first = n->inputs[0].shape.channels, second = n->inputs[1].shape.channels;
    for (size_t pixel = 0; pixel < dp_shape_pixels(n->output.shape); pixel++) {
        size_t to = pixel * (first + second);
        link(&n->output, to, &n->inputs[0], pixel * first, first, 1, backward);
        link(&n->output, to + first, &n->inputs[1], pixel * second, second, 1, backward);
    }
}

void dp_reference_run_node(const dp_reference_node *n, bool backward) {
    const dp_reference_tensor *in = &n->inputs[0], *out = &n->output;
    size_t size = dp_shape_size(out->shape);
    switch (n->node->kind) {
    case DP_NODE_INPUT:
        break;
    case DP_NODE_JITTER:
        for (size_t i = 0; !backward && i < size; i++)
            out->values[i] += in->values[i] + n->node->amount * dp_normal(n->key, (uint32_t)i);
        break;
    case DP_NODE_CONV:
        conv(n, backward);
        break;
    case DP_NODE_NORM:
        for (int c = 0; c < out->shape.channels; c++)
            norm_channel(n, c, backward);
        break;
    case DP_NODE_LEAKY:
        for (size_t i = 0; i < size; i++)
            link(out, i, in, i, 1, in->values[i] > 0 ? 1 : n->node->amount, backward);
        break;
    case DP_NODE_BILINEAR:
        upsample(n, 0.25, backward);
        break;
    case DP_NODE_NEAREST:
        upsample(n, 0, backward);
        break;
    case DP_NODE_CONCAT:
        concat(n, backward);
        break;
    case DP_NODE_ADD:
        link(out, 0, &n->inputs[0], 0, size, 1, backward);
        link(out, 0, &n->inputs[1], 0, size, 1, backward);
        break;
    case DP_NODE_SIGMOID:
        for (size_t i = 0; i < size; i++)
            if (backward)
                in->gradient[i] += out->gradient[i] * out->values[i] * (1 - out->values[i]);
            else
                out->values[i] += 1 / (1 + exp(-in->values[i]));
        break;
    }
}
