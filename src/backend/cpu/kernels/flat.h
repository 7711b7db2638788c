/* Work on arrays of floats whose shape does not matter, in chunks. The compiler vectorises it. */
#pragma once

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels/vector.h"
#include "base/random.h"

typedef struct chunk {
    size_t first, end;
} chunk;

INLINE chunk output_chunk(const dp_cpu_op *op, int lane) {
    size_t size = dp_shape_size(op->output->shape), lanes = op->forward.lanes;
    return (chunk){size * lane / lanes, size * (lane + 1) / lanes};
}

static void jitter_forward(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    chunk part = output_chunk(op, index);
    const float *in = (const float *)op->operands[0].tensor->values + part.first;
    float *out = (float *)op->output->values + part.first;
    float deviation = op->spec->deviation;
    uint64_t key = op->cpu->step->key;
    int count = (int)(part.end - part.first);
#pragma omp simd
    for (int i = 0; i < count; i++)
        out[i] = in[i] + deviation * dp_normal(key, (uint32_t)part.first + i);
}

/* Good to 2e-7. Unlike expf, it vectorises. */
INLINE float exponential(float x) {
    x = x < -80 ? -80 : x;
    x = x > 80 ? 80 : x;
    union {
        float value;
        uint32_t bits;
    } power = {x * 1.44269504F + 0x1.8p23F}; /* the sum's low bits are the nearest integer */
    float n = power.value - 0x1.8p23F, r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
    power.bits = (power.bits + 127) << 23;
    float tail = 1 / 24.F + r * (1 / 120.F + r * (1 / 720.F));
    return power.value * (1 + r * (1 + r * (0.5F + r * (1 / 6.F + r * tail))));
}

static void sigmoid_forward(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    chunk part = output_chunk(op, index);
    const float *in = op->operands[0].tensor->values;
    float *out = op->output->values;
#pragma omp simd
    for (size_t i = part.first; i < part.end; i++)
        out[i] = 1 / (1 + exponential(-in[i]));
}

static void sigmoid_backward(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    chunk part = output_chunk(op, index);
    const float *out = op->output->values, *from = op->output->gradient;
    float *to = op->operands[0].tensor->gradient;
    if (!op->operands[0].spec->adds_to_gradient)
        memset(to + part.first, 0, (part.end - part.first) * sizeof(float));
#pragma omp simd
    for (size_t i = part.first; i < part.end; i++)
        to[i] += from[i] * out[i] * (1 - out[i]);
}

static void loss(void *context, int index, __attribute__((unused)) int thread) {
    const dp_cpu_op *op = context;
    chunk part = output_chunk(op, index);
    const float *out = op->cpu->engine.output, *target = op->cpu->engine.target;
    const float *weights = op->cpu->engine.loss_weights;
    float *gradient = op->output->gradient, sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = part.first; i < part.end; i++) {
        float residual = out[i] - target[i];
        gradient[i] = weights[i] * residual;
        sum += weights[i] * residual * residual;
    }
    op->cpu->chunk_sums[index] = sum / 2;
}
