/* Weights into panels, and the lanes' gradients back into the block of parameters. */
#pragma once

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/tile.h"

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

static void pack_weights(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu *cpu = context;
    const dp_cpu_op *op = &cpu->ops[index / DP_MAX_TAPS];
    int tap = index % DP_MAX_TAPS, outputs = op->output->shape.channels;
    for (int i = 0; tap < op->taps && i < op->spec->operand_count; i++) {
        const dp_cpu_operand *operand = &op->operands[i];
        int inputs = operand->tensor->shape.channels;
        size_t tap_stride = (size_t)op->inputs * outputs;
        weight_rows w = {cpu->engine.parameters + op->spec->weight + tap * tap_stride +
                             (size_t)operand->first_input * outputs,
                         inputs, inputs, outputs, tap_stride};
        pack_rows(operand->weights, tap * words_for(inputs), w);
        if (operand->thin)
            w.count *= op->taps;
        if (!operand->thin || tap == 0)
            pack_transposed(operand->transposed, tap * words_for(outputs), w);
    }
}

/* The lane's weight gradient: a "pixel" for each tap and input, then one for the bias. */
INLINE plane lane_gradient(const dp_cpu_op *op, int lane) {
    int outputs = dp_padded(op->output->shape.channels);
    ptrdiff_t pixel = outputs * (ptrdiff_t)sizeof(float);
    return (plane){(char *)op->lane_gradients + pixel * dp_gradient_rows(op) * lane,
                   op->inputs * pixel, pixel, outputs, false};
}

static void add_lanes(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    int outputs = op->output->shape.channels, bias_row = dp_gradient_rows(op) - 1;
    int rows = bias_row + !op->output->spec->normalized;
    int first = index * rows / op->lane_sum_tasks, end = (index + 1) * rows / op->lane_sum_tasks;
    plane total = lane_gradient(op, 0);
    for (int lane = 1; lane < op->backward.lanes; lane++) {
        const char *from = at(lane_gradient(op, lane), 0, first, 0);
        for (char *to = at(total, 0, first, 0); to < at(total, 0, end, 0); to += sizeof(vec)) {
            add_to(to, load(from));
            from += sizeof(vec);
        }
    }
    for (int row = first; row < end; row++) {
        size_t offset = row == bias_row ? op->spec->bias : op->spec->weight + (size_t)row * outputs;
        for (int c = 0; c < outputs; c += VEC)
            store_first(op->cpu->engine.gradients + offset + c, load(at(total, 0, row, c)),
                        outputs - c);
    }
}
