/* One step: each op is a parallel loop over its tasks. */
#include "backend/cpu/cpu.h"

#include "base/parallel.h"

#include <math.h>

static void run_tasks(dp_cpu *cpu, dp_cpu_task *task, int count) {
    dp_parallel_for(cpu->engine.threads, count, task, cpu);
}

static double sum_chunks(dp_cpu *cpu, dp_cpu_task *task, size_t size) {
    run_tasks(cpu, task, dp_chunks(size));
    double sum = 0;
    for (int i = 0; i < dp_chunks(size); i++)
        sum += cpu->chunk_sums[i];
    return sum;
}

static void forward_op(dp_cpu *cpu, dp_cpu_op *op) {
    cpu->op = op;
    dp_cpu_prepare_op(cpu, op);
    run_tasks(cpu, cpu->kernels->forward[op->spec->kind], op->forward.lanes * op->forward.slices);
    if (op->output->spec->normalized)
        dp_cpu_finish_norm(cpu, op);
}

static void backward_op(dp_cpu *cpu, const dp_cpu_op *op) {
    cpu->op = op;
    run_tasks(cpu, cpu->kernels->backward[op->spec->kind],
              op->backward.lanes * op->backward.slices);
    if (op->taps)
        run_tasks(cpu, cpu->kernels->add_lanes,
                  dp_ceil_div(dp_gradient_rows(op), dp_rows_per_task(op)));
    dp_cpu_finish_gradients(cpu, op);
}

static void forward(dp_cpu *cpu) {
    run_tasks(cpu, cpu->kernels->pack_weights, cpu->program.op_count * DP_MAX_TAPS);
    for (int i = 0; i < cpu->program.op_count; i++)
        forward_op(cpu, &cpu->ops[i]);
}

static void backward(dp_cpu *cpu) {
    cpu->op = &cpu->ops[cpu->program.op_count - 1];
    cpu->engine.loss = sum_chunks(cpu, cpu->kernels->loss, dp_shape_size(cpu->op->output->shape));
    for (int i = cpu->program.op_count - 1; i >= 0; i--)
        if (cpu->ops[i].output->spec->has_gradient)
            backward_op(cpu, &cpu->ops[i]);
}

static void update(dp_cpu *cpu) {
    cpu->gradient_scale = 1;
    if (cpu->step->clip_norm > 0) {
        double norm = sqrt(sum_chunks(cpu, cpu->kernels->gradient_squares, cpu->block_size));
        cpu->gradient_scale = (float)fmin(1, cpu->step->clip_norm / norm);
    }
    if (cpu->step->muon_rate > 0)
        run_tasks(cpu, cpu->float_kernels->muon, cpu->parameter_count);
    else
        run_tasks(cpu, cpu->kernels->adam, dp_chunks(cpu->block_size));
}

void dp_cpu_run(dp_engine *engine, unsigned parts, const dp_step *step) {
    dp_cpu *cpu = (dp_cpu *)engine;
    cpu->step = step;
    if (parts & DP_FORWARD)
        forward(cpu);
    if (parts & DP_BACKWARD)
        backward(cpu);
    if (parts & DP_UPDATE)
        update(cpu);
}
