/* The optimizers by their definitions, in double. */
#include "backend/reference/update.h"

#include <math.h>
#include <string.h>

static void adam(dp_engine *e, const dp_parameter *parameter, const dp_step *step, double clip) {
    double beta1 = step->beta1, beta2 = step->beta2;
    double first_debias = 1 - pow(beta1, step->number);
    double second_debias = 1 - pow(beta2, step->number);
    for (size_t i = parameter->offset; i < parameter->offset + parameter->size; i++) {
        double gradient = clip * e->gradients[i];
        double first = beta1 * e->first_moments[i] + (1 - beta1) * gradient;
        double second = beta2 * e->second_moments[i] + (1 - beta2) * gradient * gradient;
        e->first_moments[i] = (float)first;
        e->second_moments[i] = (float)second;
        e->parameters[i] -= (float)(step->learning_rate * first / first_debias /
                                    (sqrt(second / second_debias) + step->epsilon));
    }
}

/* to = a square, where both have `size` values in rows of n. */
static void times_square(double *to, const double *a, const double *square, size_t size, size_t n) {
    memset(to, 0, size * sizeof *to);
    for (size_t i = 0; i < size; i++)
        for (size_t column = 0; column < n; column++)
            to[i - i % n + column] += a[i] * square[i % n * n + column];
}

static void muon(dp_engine *e, const dp_parameter *parameter, const dp_step *step, double clip,
                 double *work) {
    size_t size = parameter->size, n = parameter->outputs;
    double *x = work, *once = x + size, *twice = once + size, *gram = twice + size, squares = 1e-24;
    for (size_t i = 0, at = parameter->offset; i < size; i++, at++) {
        double gradient = clip * e->gradients[at];
        e->first_moments[at] = (float)(step->muon_momentum * e->first_moments[at] + gradient);
        x[i] = gradient + step->muon_momentum * e->first_moments[at];
        squares += x[i] * x[i];
    }
    for (size_t i = 0; i < size; i++)
        x[i] /= sqrt(squares);
    for (int round = 0; round < DP_MUON_ROUNDS; round++) {
        memset(gram, 0, n * n * sizeof *gram);
        for (size_t i = 0; i < size; i++)
            for (size_t column = 0; column < n; column++)
                gram[i % n * n + column] += x[i] * x[i - i % n + column];
        times_square(once, x, gram, size, n);
        times_square(twice, once, gram, size, n);
        for (size_t i = 0; i < size; i++)
            x[i] = DP_MUON_POLYNOMIAL[0] * x[i] + DP_MUON_POLYNOMIAL[1] * once[i] +
                   DP_MUON_POLYNOMIAL[2] * twice[i];
    }
    for (size_t i = 0; i < size; i++)
        e->parameters[parameter->offset + i] -= (float)(step->muon_rate * x[i]);
}

size_t dp_reference_update_work(const dp_graph *graph) {
    size_t most = 0;
    for (int i = 0; i < graph->parameter_count; i++) {
        const dp_parameter *parameter = &graph->parameters[i];
        size_t work = 3 * parameter->size + (size_t)parameter->outputs * parameter->outputs;
        most = work > most ? work : most;
    }
    return most;
}

void dp_reference_update(dp_engine *engine, const dp_graph *graph, const dp_step *step,
                         double *work) {
    double squares = 0;
    for (size_t i = 0; i < graph->block_size; i++)
        squares += (double)engine->gradients[i] * engine->gradients[i];
    double clip = step->clip_norm > 0 ? fmin(1, step->clip_norm / sqrt(squares)) : 1;
    for (int i = 0; i < graph->parameter_count; i++)
        if (step->muon_rate > 0 && dp_muon_applies(&graph->parameters[i]))
            muon(engine, &graph->parameters[i], step, clip, work);
        else
            adam(engine, &graph->parameters[i], step, clip);
}
