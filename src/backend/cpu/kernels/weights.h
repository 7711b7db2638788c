/* Weights into panels, and the lanes' gradients back into the block of parameters. */
#pragma once

#include "backend/cpu/kernels/winograd.h"

/* Rows of the weights, `outputs` floats each. Row i is input i % inputs of tap i / inputs. */
typedef struct weight_rows {
    const float *first;
    int count, inputs, outputs;
    size_t tap_stride;
} weight_rows;

INLINE const float *weight_row(weight_rows w, int row) {
    return w.first + row / w.inputs * w.tap_stride + (size_t)(row % w.inputs) * w.outputs;
}

INLINE vec load_weights(weight_rows w, const float *row, int column) {
    return row && column < w.outputs ? load_first(row + column, w.outputs - column) : splat(0);
}

static void pack_rows(dp_panels to, int first_depth, weight_rows w) {
    for (int column = 0; column < to.columns; column += VEC) {
        ptrdiff_t step;
        vec *word = panel_column(to, column, &step);
        word += first_depth * step;
        for (int i = 0; i < w.count; i += PER_WORD, word += step) {
            const float *row = w.first + (size_t)i * w.outputs;
            *word = interleave(load_weights(w, row, column),
                               load_weights(w, i + 1 < w.count ? row + w.outputs : NULL, column));
        }
    }
}

static void pack_transposed(dp_panels to, int first_depth, weight_rows w) {
    int depth = words_for(w.outputs);
    for (int column = 0; column < to.columns; column += VEC) {
        const float *rows[VEC];
        for (int i = 0; i < VEC; i++)
            rows[i] = column + i < w.count ? weight_row(w, column + i) : NULL;
        ptrdiff_t step;
        vec *words = panel_column(to, column, &step);
        for (int k = 0; k < depth; k += VEC) {
            vec block[VEC];
            UNROLL for (int i = 0; i < VEC; i++) block[i] =
                to_words(load_weights(w, rows[i], k * PER_WORD),
                         load_weights(w, rows[i], k * PER_WORD + VEC));
            transpose(block);
            UNROLL for (int i = 0; i < VEC; i++) if (k + i < depth)
                words[(first_depth + k + i) * step] = block[i];
        }
    }
}

/* The transposed convolution has its taps reversed, which swaps the outer positions. */
static void pack_winograd(const dp_cpu_op *op, int position, float *transformed) {
    static const int reversed[4] = {3, 1, 2, 0};
    const dp_cpu_operand *operand = &op->operands[0];
    int outputs = op->output->shape.channels, size = op->inputs * outputs;
    memset(transformed, 0, size * sizeof(float));
    for (int tap = 0; tap < DP_MAX_TAPS; tap++) {
        const float *weights = op->cpu->engine.parameters + op->spec->weight + (size_t)tap * size;
        float share = share_of_tap(position, tap);
        if (share == 0)
            continue;
#pragma omp simd
        for (int i = 0; i < size; i++)
            transformed[i] += share * weights[i];
    }
    weight_rows w = {transformed, op->inputs, op->inputs, outputs, 0};
    pack_rows(operand->weights, position * words_for(op->inputs), w);
    pack_transposed(operand->transposed,
                    (4 * reversed[position / 4] + reversed[position % 4]) * words_for(outputs), w);
}

static void pack_tap(const dp_cpu_op *op, const dp_cpu_operand *operand, int tap) {
    int inputs = operand->tensor->shape.channels, outputs = op->output->shape.channels;
    size_t tap_stride = (size_t)op->inputs * outputs;
    weight_rows w = {op->cpu->engine.parameters + op->spec->weight + tap * tap_stride +
                         (size_t)operand->first_input * outputs,
                     inputs, inputs, outputs, tap_stride};
    pack_rows(operand->weights, tap * words_for(inputs), w);
    if (operand->thin)
        w.count *= op->taps;
    if (!operand->thin || tap == 0)
        pack_transposed(operand->transposed, tap * words_for(outputs), w);
}

static void pack_weights(void *context, int index, int thread) {
    const dp_cpu *cpu = context;
    const dp_cpu_op *op = &cpu->ops[index / DP_WINOGRAD_POSITIONS];
    int matrix = index % DP_WINOGRAD_POSITIONS;
    if (op->winograd)
        pack_winograd(op, matrix, (float *)thread_scratch(cpu, thread));
    else
        for (int i = 0; matrix < op->taps && i < op->spec->operand_count; i++)
            pack_tap(op, &op->operands[i], matrix);
}

/* The lane's weight gradient: a "pixel" for each tap and input, then one for the bias. */
INLINE plane lane_gradient(const dp_cpu_op *op, int lane) {
    int outputs = dp_padded(op->output->shape.channels);
    ptrdiff_t pixel = outputs * (ptrdiff_t)sizeof(float);
    return (plane){(char *)op->lane_gradients + pixel * dp_gradient_rows(op) * lane,
                   op->inputs * pixel, pixel, outputs, false};
}

/* Into lane 0, for `count` pixels. */
static void add_lane_rows(const dp_cpu_op *op, int matrix, int first, int count) {
    plane total = lane_gradient(op, 0);
    char *to = at(total, matrix, first, 0);
    for (int lane = 1; lane < op->backward.lanes; lane++) {
        const char *from = at(lane_gradient(op, lane), matrix, first, 0);
        for (ptrdiff_t i = 0; i < count * total.pixel; i += sizeof(vec))
            add_to(to + i, load(from + i));
    }
}

INLINE vec tap_from_positions(plane total, int tap, int input, int c) {
    vec sum = splat(0);
    UNROLL for (int position = 0; position < DP_WINOGRAD_POSITIONS;
                position++) if (share_of_tap(position, tap) != 0) sum +=
        share_of_tap(position, tap) * load(at(total, position, input, c));
    return sum;
}

/* A task takes some of the inputs; the first also takes the bias. */
static void add_lanes(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    int outputs = op->output->shape.channels, first = index * op->inputs / op->lane_sum_tasks;
    int end = (index + 1) * op->inputs / op->lane_sum_tasks;
    plane total = lane_gradient(op, 0);
    float *weights = op->cpu->engine.gradients + op->spec->weight;
    for (int matrix = 0; matrix < op->matrices; matrix++)
        add_lane_rows(op, matrix, first, end - first);
    for (int input = first; input < end; input++)
        for (int c = 0; c < outputs; c += VEC) {
            UNROLL for (int tap = 0; tap < DP_MAX_TAPS; tap++) if (tap < op->taps)
                store_first(weights + ((size_t)tap * op->inputs + input) * outputs + c,
                            op->winograd ? tap_from_positions(total, tap, input, c)
                                         : load(at(total, tap, input, c)),
                            outputs - c);
        }
    if (index > 0 || op->output->spec->normalized)
        return;
    add_lane_rows(op, op->matrices, 0, 1);
    memcpy(op->cpu->engine.gradients + op->spec->bias, at(total, op->matrices, 0, 0),
           outputs * sizeof(float));
}
