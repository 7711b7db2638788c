/* A convolution and both of its gradients, one tile at a time. */
#pragma once

#include "backend/cpu/kernels/transfer.h"
#include "backend/cpu/kernels/weights.h"

/* Loads the padded input that the outputs in `r` read. */
static plane load_window(const task *t, const dp_cpu_operand *operand, rect r, span channels) {
    dp_conv_spec conv = t->op->spec->conv;
    rect window = grown(scaled(r, conv.stride), conv.kernel / 2);
    window.height -= conv.stride - 1;
    window.width -= conv.stride - 1;
    plane input =
        scratch_plane(t, DP_SCRATCH_INPUT, window.width, channels.count, !t->op->winograd);
    if (operand->tensor->shape.channels <= DP_THIN_CHANNELS) {
        /* With no gaps between the pixels, a row of taps is one run. */
        input.channels = words_for(channels.count) * PER_WORD;
        input.pixel = (ptrdiff_t)input.channels * ELEMENT_SIZE;
    }
    load_activation(input, operand, window, channels,
                    conv.padding == DP_PAD_REFLECT ? EDGE_REFLECT : EDGE_ZERO);
    return input;
}

static void convolve(const task *t, const dp_cpu_operand *operand, rect r, plane result,
                     bool accumulate) {
    int kernel = t->op->spec->conv.kernel, stride = t->op->spec->conv.stride;
    int depth = words_for(operand->tensor->shape.channels);
    plane input = load_window(t, operand, r, all_channels(operand->tensor));
    if (t->op->winograd) {
        winograd_conv(t, input, t->op->inputs, r, operand->weights, t->channels, result);
        return;
    }
    multiply(t->prefetcher,
             (product){.a = input.data,
                       .c = result.data,
                       .rows = {{r.height, stride * input.row, result.row},
                                {r.width, stride * input.pixel, result.pixel}},
                       .runs = {{kernel, input.row, kernel * depth}, {kernel, input.pixel, depth}},
                       .depth = depth,
                       .a_step = WORD_SIZE,
                       .b = operand->weights,
                       .first_column = t->channels.first,
                       .columns = t->channels.count,
                       .accumulate = accumulate});
}

/* Only 1 x 1 convolutions do so little arithmetic that they wait for memory. This asks their
 * products to fetch a tile of a tensor's values or gradient. */
static void fetch(const task *t, int tile, const dp_cpu_tensor *tensor, void *data) {
    if (t->op->taps > 1 || t->op->cpu->program.by_image || tile == t->end_tile)
        return;
    rect r = tile_of(t->tiling, tile);
    plane p = tensor_plane(tensor, data, r.image, all_channels(tensor));
    add_area(t->prefetcher, (area){at(p, r.y, r.x, 0), p.row, r.width * p.pixel, r.height});
}

static void conv_forward(void *context, int index, int thread) {
    const dp_cpu_op *op = context;
    task t = task_of(op, &op->forward, op->output->shape.channels, index, thread);
    sums moments = begin_sums(&t, op->cpu->moment_sums, op->output, t.channels);
    const dp_cpu_tensor *input = op->operands[0].tensor;
    prefetcher ahead = {0};
    t.prefetcher = &ahead;
    for (int tile = t.first_tile; tile < t.end_tile; tile++) {
        rect r = tile_of(t.tiling, tile);
        plane result = scratch_plane(&t, DP_SCRATCH_RESULT, r.width, t.channels.count, false);
        begin_prefetch(&ahead);
        fetch(&t, tile, op->output, op->output->values);
        fetch(&t, tile + 1, input, input->values);
        convolve(&t, &op->operands[0], r, result, false);
        store_output(op, r, t.channels, result, moments);
    }
}

/* The weights' gradient sums over pixels, so there a word holds two pixels: one from the top half
 * of the tile and its partner from the bottom half. Unlike neighbours, those stay paired under the
 * taps' shifts. A partner past `height` is zero. */
INLINE vec load_pair(plane from, int y, int partner, int height, int x, int c) {
    static const vec zero;
    return load_interleaved(at(from, y, x, c),
                            partner < height ? at(from, partner, x, c) : (const char *)&zero);
}

/* For the outputs in `r`, of a convolution whose padded input is `from`. */
static plane pair_input(const task *t, plane from, rect r, int kernel, int stride) {
    int half = words_for(r.height), width = (r.width - 1) * stride + kernel;
    int height = (r.height - 1) * stride + kernel;
    plane to = scratch_plane(t, DP_SCRATCH_INPUT_PAIRS, width, spread_out(from.channels), false);
    for (int y = 0; y < (half - 1) * stride + kernel; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < from.channels; c += VEC)
                store(at(to, y, x, c), load_pair(from, y, y + half * stride, height, x, c));
    return to;
}

static dp_panels pair_gradient(const task *t, plane from, rect r) {
    int half = words_for(r.height);
    dp_panels to = {(float *)scratch_buffer(t, DP_SCRATCH_GRADIENT_PAIRS), half * r.width,
                    from.channels, PANEL};
    vec *word = (vec *)to.words;
    for (int first = 0; first < to.columns; first += PANEL) {
        int end = first + panel_width(to, first);
        for (int y = 0; y < half; y++)
            for (int x = 0; x < r.width; x++)
                for (int c = first; c < end; c += VEC)
                    *word++ = load_pair(from, y, y + half, r.height, x, c);
    }
    return to;
}

/* Adds to the lane's gradient, for `taps` taps that lie side by side, from `first_tap`. */
static void correlate(const task *t, plane input, int stride, dp_panels gradient, rect r,
                      int first_tap, int taps, span inputs, bool accumulate) {
    plane total = lane_gradient(t->op, t->lane);
    multiply(
        t->prefetcher,
        (product){.a = input.data,
                  .c = at(total, first_tap, inputs.first, 0),
                  .rows = {{taps, input.pixel, total.row}, {inputs.count, WORD_SIZE, total.pixel}},
                  .runs = {{.count = 1}, {words_for(r.height), stride * input.row, r.width}},
                  .depth = r.width,
                  .a_step = stride * input.pixel,
                  .b = gradient,
                  .columns = gradient.columns,
                  .accumulate = accumulate});
}

static void add_bias_gradient(const task *t, plane gradient, rect r, bool accumulate) {
    plane total = lane_gradient(t->op, t->lane);
    for (int c = 0; c < gradient.channels; c += DUO) {
        duo sum = accumulate ? get(total, t->op->matrices, 0, c) : (duo){0};
        for (int y = 0; y < r.height; y++)
            for (int x = 0; x < r.width; x++) {
                duo g = get(gradient, y, x, c);
                BOTH(i) sum.v[i] += g.v[i];
            }
        put(total, t->op->matrices, 0, c, sum);
    }
}

static void weight_gradient(const task *t, const dp_cpu_operand *operand, rect r, span channels,
                            plane gradient, bool accumulate) {
    int kernel = t->op->spec->conv.kernel, stride = t->op->spec->conv.stride;
    plane input = load_window(t, operand, r, channels);
    span inputs = {operand->first_input + channels.first, channels.count};
    if (t->op->winograd) {
        plane total = lane_gradient(t->op, t->lane);
        total.data = at(total, 0, inputs.first, 0);
        winograd_correlate(t, input, inputs.count, gradient, r, total, accumulate);
    } else {
        input = pair_input(t, input, r, kernel, stride);
        dp_panels paired = pair_gradient(t, gradient, r);
        for (int y = 0; y < kernel; y++, input.data += input.row)
            correlate(t, input, stride, paired, r, y * kernel, kernel, inputs, accumulate);
    }
    if (!t->op->output->spec->normalized && channels.first == 0)
        add_bias_gradient(t, gradient, r, accumulate);
}

/* The inputs whose gradient the tile of outputs `r` is responsible for. */
static rect owned_inputs(const dp_cpu_op *op, rect r) {
    return clipped(scaled(r, op->spec->conv.stride), op->operands[0].tensor->shape);
}

/* Those, with any reflected padding next to them. */
static rect padded_inputs(const dp_cpu_op *op, rect r) {
    dp_shape shape = op->operands[0].tensor->shape;
    r = owned_inputs(op, r);
    if (op->taps == 1 || op->spec->conv.padding != DP_PAD_REFLECT)
        return r;
    int top = r.y == 0, bottom = r.y + r.height == shape.height;
    int left = r.x == 0, right = r.x + r.width == shape.width;
    r = (rect){r.image, r.y - top, r.x - left, r.height + top + bottom, r.width + left + right};
    if (op->winograd) { /* whole blocks; what is too much is not used */
        r.height = 2 * blocks_in(r.height);
        r.width = 2 * blocks_in(r.width);
    }
    return r;
}

/* The outputs that read those inputs, counting the ones just past the image. */
static rect reading_outputs(const dp_cpu_op *op, rect r) {
    rect inputs = padded_inputs(op, r);
    if (op->spec->conv.stride == 1)
        return grown(inputs, op->spec->conv.kernel / 2);
    int y = r.y - (inputs.y < 0), x = r.x - (inputs.x < 0);
    return (rect){r.image, y, x, (inputs.y + inputs.height) / 2 + 1 - y,
                  (inputs.x + inputs.width) / 2 + 1 - x};
}

/* Along one axis: inputs `stride` apart from `input` on all meet the same taps. */
typedef struct phase {
    int inputs, first_tap, taps, first_output;
} phase;

static phase phase_of(dp_conv_spec conv, int input, int end) {
    int padded = input + conv.kernel / 2, tap = padded % conv.stride;
    return (phase){dp_ceil_div(end - input, conv.stride), tap,
                   dp_ceil_div(conv.kernel - tap, conv.stride), (padded - tap) / conv.stride};
}

static void transposed_conv(const task *t, const dp_cpu_operand *operand, span channels,
                            plane gradient, rect outputs, plane result, rect inputs) {
    dp_conv_spec conv = t->op->spec->conv;
    int depth = words_for(t->op->output->shape.channels), stride = conv.stride;
    for (int dy = 0; dy < stride; dy++)
        for (int dx = 0; dx < stride; dx++) {
            phase y = phase_of(conv, inputs.y + dy, inputs.y + inputs.height);
            phase x = phase_of(conv, inputs.x + dx, inputs.x + inputs.width);
            multiply(t->prefetcher,
                     (product){.a = at(gradient, y.first_output - outputs.y,
                                       x.first_output - outputs.x, 0),
                               .c = at(result, dy, dx, 0),
                               .rows = {{y.inputs, gradient.row, stride * result.row},
                                        {x.inputs, gradient.pixel, stride * result.pixel}},
                               .runs = {{y.taps, -gradient.row, stride * conv.kernel * depth},
                                        {x.taps, -gradient.pixel, stride * depth}},
                               .depth = depth,
                               .a_step = WORD_SIZE,
                               .b = operand->transposed,
                               .first_depth = (y.first_tap * conv.kernel + x.first_tap) * depth,
                               .first_column = channels.first,
                               .columns = channels.count});
        }
}

/* result = from B, pixel by pixel, for `depth` words of each. */
static product pointwise(plane from, rect r, int depth, dp_panels b, span columns, plane result) {
    return (product){
        .a = from.data,
        .c = result.data,
        .rows = {{r.height, from.row, result.row}, {r.width, from.pixel, result.pixel}},
        .runs = {{.count = 1}, {.count = 1}},
        .depth = depth,
        .a_step = WORD_SIZE,
        .b = b,
        .first_column = columns.first,
        .columns = columns.count};
}

/* A few channels would leave most of a vector idle, so multiply for all taps at once and shift
 * afterwards. Lanes past the channels are left with junk. */
static void thin_transposed_conv(const task *t, const dp_cpu_operand *operand, plane gradient,
                                 rect outputs, plane result) {
    int channels = operand->tensor->shape.channels, columns = operand->transposed.columns;
    plane taps = scratch_plane(t, DP_SCRATCH_TAPS, outputs.width, columns, false);
    multiply(t->prefetcher, pointwise(gradient, outputs, operand->transposed.depth,
                                      operand->transposed, (span){0, columns}, taps));
    for (int y = 0; y < outputs.height - 2; y++)
        for (int x = 0; x < outputs.width - 2; x++) {
            vec sum = splat(0);
            UNROLL for (int tap = 0; tap < DP_MAX_TAPS; tap++) sum +=
                load(at(taps, y + 2 - tap / 3, x + 2 - tap % 3, tap * channels));
            store(at(result, y, x, 0), sum);
        }
}

static void add_line(plane p, char *to, const char *from, int count, ptrdiff_t step) {
    for (int i = 0; i < count; i++)
        for (size_t c = 0; c < p.channels * sizeof(float); c += sizeof(vec))
            add_to(to + i * step + c, load(from + i * step + c));
}

/* The adjoint of reflection padding. */
static void fold_border(plane p, rect r, dp_shape shape) {
    const int rows[] = {-1, shape.height}, columns[] = {-1, shape.width};
    for (int i = 0; i < 2; i++) {
        if (rows[i] >= r.y && rows[i] < r.y + r.height)
            add_line(p, at(p, dp_reflect(rows[i], shape.height) - r.y, 0, 0),
                     at(p, rows[i] - r.y, 0, 0), r.width, p.pixel);
        if (columns[i] >= r.x && columns[i] < r.x + r.width)
            add_line(p, at(p, 0, dp_reflect(columns[i], shape.width) - r.x, 0),
                     at(p, 0, columns[i] - r.x, 0), r.height, p.row);
    }
}

/* Both gradients of the op's first operand. `gradient` covers `loaded`, which holds
 * reading_outputs(r). */
static void convolve_backward(const task *t, rect r, span channels, plane gradient, rect loaded,
                              sums totals, bool accumulate) {
    const dp_cpu_operand *operand = &t->op->operands[0];
    weight_gradient(t, operand, r, channels, within(gradient, loaded, r), accumulate);
    if (!operand->tensor->spec->has_gradient)
        return;
    rect owned = owned_inputs(t->op, r), inputs = padded_inputs(t->op, r);
    rect outputs = reading_outputs(t->op, r);
    plane result = scratch_plane(t, DP_SCRATCH_RESULT, inputs.width, channels.count, false);
    gradient = within(gradient, loaded, outputs);
    if (operand->thin)
        thin_transposed_conv(t, operand, gradient, outputs, result);
    else if (t->op->winograd)
        winograd_conv(t, gradient, t->op->output->shape.channels, inputs, operand->transposed,
                      channels, result);
    else
        transposed_conv(t, operand, channels, gradient, outputs, result, inputs);
    fold_border(result, inputs, operand->tensor->shape);
    store_gradient(operand, owned, channels, within(result, inputs, owned), totals);
}

static plane load_output_gradient(const task *t, rect r) {
    plane to = scratch_plane(t, DP_SCRATCH_GRADIENT, r.width, t->op->output->shape.channels,
                             !t->op->winograd);
    load_gradient(to, t->op->output, r);
    return to;
}

static void fetch_backward(const task *t, int tile) {
    const dp_cpu_tensor *input = t->op->operands[0].tensor, *output = t->op->output;
    begin_prefetch(t->prefetcher);
    if (input->spec->has_gradient)
        fetch(t, tile, input, input->gradient);
    fetch(t, tile + 1, input, input->values);
    fetch(t, tile + 1, output, output->gradient);
    if (output->spec->normalized)
        fetch(t, tile + 1, output, output->values);
}

static void conv_backward(void *context, int index, int thread) {
    const dp_cpu_op *op = context;
    const dp_cpu_operand *operand = &op->operands[0];
    task t = task_of(op, &op->backward, op->inputs, index, thread);
    sums totals = begin_sums(&t, operand->gradient_sums, operand->tensor, t.channels);
    prefetcher ahead = {0};
    t.prefetcher = &ahead;
    for (int tile = t.first_tile; tile < t.end_tile; tile++) {
        rect r = tile_of(t.tiling, tile);
        rect loaded = operand->tensor->spec->has_gradient ? reading_outputs(t.op, r) : r;
        fetch_backward(&t, tile);
        convolve_backward(&t, r, t.channels, load_output_gradient(&t, loaded), loaded, totals,
                          tile > t.first_tile);
    }
}
