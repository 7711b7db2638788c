/* Arithmetic on a few values per channel, between the ops: norms, centring and biases. */
#include "backend/cpu/cpu.h"

#include <math.h>
#include <string.h>

static size_t weight_row(const dp_cpu_op *op, const dp_cpu_operand *operand, int tap, int input) {
    size_t row = (size_t)tap * op->inputs + operand->first_input + input;
    return op->spec->weight + row * op->output->shape.channels;
}

/* Centring is folded into the shifts before they meet the signal, so nothing cancels in float. */
static void prepare_activation(const dp_cpu *cpu, dp_cpu_operand *operand) {
    const dp_cpu_tensor *tensor = operand->tensor;
    const float *biases = cpu->engine.parameters + tensor->spec->norm_bias;
    float slope = operand->spec->slope;
    for (int c = 0; c < tensor->shape.channels; c++) {
        float upper = biases[c], lower = slope * upper, mean = tensor->scale[c] * tensor->mean[c];
        float centre = !operand->spec->centred ? 0 : upper > 0 ? upper : lower;
        operand->centre[c] = centre;
        operand->upper_shift[c] = (upper - centre) - mean;
        operand->lower_shift[c] = (lower - centre) - slope * mean;
    }
}

static void restore_centre(const dp_cpu *cpu, dp_cpu_op *op, const dp_cpu_operand *operand) {
    for (int tap = 0; tap < op->taps; tap++)
        for (int i = 0; i < operand->tensor->shape.channels; i++) {
            const float *weights = cpu->engine.parameters + weight_row(op, operand, tap, i);
            for (int o = 0; o < op->output->shape.channels; o++)
                op->bias[o] += operand->centre[i] * weights[o];
        }
}

static void restore_centre_backward(const dp_cpu *cpu, const dp_cpu_op *op,
                                    const dp_cpu_operand *operand) {
    const float *bias_gradient = cpu->engine.gradients + op->spec->bias;
    for (int tap = 0; tap < op->taps; tap++)
        for (int i = 0; i < operand->tensor->shape.channels; i++) {
            float *gradient = cpu->engine.gradients + weight_row(op, operand, tap, i);
            for (int o = 0; o < op->output->shape.channels; o++)
                gradient[o] += operand->centre[i] * bias_gradient[o];
        }
}

static bool has_bias(const dp_cpu_op *op) { return op->taps && !op->output->spec->normalized; }

void dp_cpu_prepare_op(const dp_cpu *cpu, dp_cpu_op *op) {
    if (has_bias(op))
        memcpy(op->bias, cpu->engine.parameters + op->spec->bias,
               op->output->shape.channels * sizeof(float));
    for (int i = 0; i < op->spec->operand_count; i++) {
        dp_cpu_operand *operand = &op->operands[i];
        if (operand->tensor->spec->normalized)
            prepare_activation(cpu, operand);
        if (has_bias(op) && operand->spec->centred)
            restore_centre(cpu, op, operand);
    }
}

typedef struct block_means {
    double first[DP_CHANNEL_BLOCK], second[DP_CHANNEL_BLOCK];
} block_means;

/* Both of the lanes' sums as means over the tensor's pixels, for one block of channels. */
static block_means add_lanes(const float *sums, int lanes, dp_shape shape, int first_channel) {
    block_means means = {0};
    size_t channels = dp_padded(shape.channels);
    double weight = 1 / (double)dp_shape_pixels(shape);
    for (int lane = 0; lane < lanes; lane++, sums += 2 * channels)
        for (int i = 0; i < DP_CHANNEL_BLOCK; i++) {
            means.first[i] += weight * sums[first_channel + i];
            means.second[i] += weight * sums[channels + first_channel + i];
        }
    return means;
}

void dp_cpu_finish_norm(const dp_cpu *cpu, const dp_cpu_op *op) {
    dp_cpu_tensor *tensor = op->output;
    const float *weights = cpu->engine.parameters + tensor->spec->norm_weight;
    const float *biases = cpu->engine.parameters + tensor->spec->norm_bias;
    for (int c = 0; c < tensor->shape.channels;) {
        block_means means = add_lanes(cpu->moment_sums, op->forward.lanes, tensor->shape, c);
        for (int i = 0; i < DP_CHANNEL_BLOCK && c < tensor->shape.channels; i++, c++) {
            double mean = means.first[i], variance = means.second[i] - mean * mean;
            double inverse = 1 / sqrt((variance < 0 ? 0 : variance) + DP_NORM_EPSILON);
            tensor->mean[c] = (float)mean;
            tensor->inverse_deviation[c] = (float)inverse;
            tensor->scale[c] = (float)(weights[c] * inverse);
            tensor->shift[c] = (float)(biases[c] - weights[c] * inverse * mean);
        }
    }
}

static void finish_norm_backward(const dp_cpu *cpu, const dp_cpu_operand *operand, int lanes) {
    dp_cpu_tensor *tensor = operand->tensor;
    double pixels = (double)dp_shape_pixels(tensor->shape);
    for (int c = 0; c < tensor->shape.channels;) {
        block_means means = add_lanes(operand->gradient_sums, lanes, tensor->shape, c);
        for (int i = 0; i < DP_CHANNEL_BLOCK && c < tensor->shape.channels; i++, c++) {
            double mean = tensor->mean[c], inverse = tensor->inverse_deviation[c];
            double correlation = (means.second[i] - mean * means.first[i]) * inverse;
            double scale = tensor->scale[c], value_gain = -scale * inverse * correlation;
            cpu->engine.gradients[tensor->spec->norm_weight + c] = (float)(correlation * pixels);
            cpu->engine.gradients[tensor->spec->norm_bias + c] = (float)(means.first[i] * pixels);
            tensor->gradient_gain[c] = (float)scale;
            tensor->value_gain[c] = (float)value_gain;
            tensor->gradient_shift[c] = (float)(-scale * means.first[i] - value_gain * mean);
        }
    }
}

void dp_cpu_finish_gradients(const dp_cpu *cpu, const dp_cpu_op *op) {
    for (int i = 0; i < op->spec->operand_count; i++) {
        const dp_cpu_operand *operand = &op->operands[i];
        if (operand->gradient_sums)
            finish_norm_backward(cpu, operand, op->backward.lanes);
        if (has_bias(op) && operand->spec->centred)
            restore_centre_backward(cpu, op, operand);
    }
}
