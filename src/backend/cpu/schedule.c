/* How each op is cut into tiles, lanes and slices. */
#include "backend/cpu/cpu.h"

#include "base/memory.h"

enum { MAX_LANES = 64, MIN_SLICE = 32, MAX_UPCONV_SLICE = 64, ANY_SLICE = INT32_MAX };

/* Tiles of about `pixels` pixels, at most `width` wide, and at least 2 x 2 so that a reflected
 * border folds back into its own tile. */
static dp_tiling cut(dp_shape shape, int unit, int pixels, int width) {
    dp_tiling t = {.unit = unit, .height = shape.height / unit, .width = shape.width / unit};
    t.columns = dp_ceil_div(t.width, width / unit);
    int height = pixels / (unit * unit) / dp_ceil_div(t.width, t.columns);
    t.rows = dp_ceil_div(t.height, dp_max(height, 4 / unit));
    t.tiles = shape.batch * t.rows * t.columns;
    t.lanes = dp_min(t.tiles, MAX_LANES);
    return t;
}

/* One slice, and a lane for each image if the images run at their own pace. */
static void keep_whole(const dp_cpu *cpu, dp_tiling *t, int channels) {
    t->slice = dp_padded(channels);
    t->slices = 1;
    if (cpu->program.by_image)
        t->lanes = cpu->tensors[0].shape.batch;
}

/* Slices repeat the loading of a tile, so there are only as many as keep the threads busy. */
static void slice(const dp_cpu *cpu, dp_tiling *t, int channels, int widest) {
    keep_whole(cpu, t, channels);
    if (cpu->program.by_image)
        return;
    for (t->slice = dp_min(t->slice, widest);; t->slice /= 2) {
        t->slices = dp_ceil_div(channels, t->slice);
        int tasks = t->lanes * t->slices, threads = cpu->engine.threads;
        if (tasks % threads == 0 || tasks >= 4 * threads || t->slice % (2 * MIN_SLICE) != 0)
            return;
    }
}

/* Each lane has its own copy of the weights' gradient, which enough pixels must pay for. */
static void limit_lanes(dp_tiling *t, const dp_cpu_op *op, dp_shape shape) {
    bool large = dp_gradient_rows(op) * op->output->shape.channels > 65536;
    size_t affordable = 1 + dp_shape_pixels(shape) / (large ? 1024 : 512);
    int lanes = 1;
    while (2 * lanes <= dp_min(t->lanes, large ? 32 : MAX_LANES) &&
           (size_t)lanes * (large && lanes > 1 ? 4 : 2) <= affordable)
        lanes *= 2;
    t->lanes = lanes;
}

static dp_panels panels(const dp_cpu_kernels *kernels, int runs, int depth, int columns,
                        int slice_width) {
    dp_panels p = {.depth = runs * (kernels->narrow ? dp_ceil_div(depth, 2) : depth),
                   .columns = dp_round_up(columns, kernels->vector),
                   .width = kernels->panel};
    while (slice_width < columns && slice_width % p.width != 0)
        p.width /= 2;
    return p;
}

static void shape_panels(const dp_cpu *cpu, dp_cpu_op *op) {
    int outputs = op->output->shape.channels, rows = dp_gradient_rows(op);
    op->lane_sum_tasks =
        dp_min(op->inputs, dp_ceil_div(dp_chunks((size_t)rows * outputs * op->backward.lanes), 4));
    for (int i = 0; i < op->spec->operand_count; i++) {
        dp_cpu_operand *operand = &op->operands[i];
        int inputs = operand->tensor->shape.channels, all = op->taps * inputs;
        bool sliced = i == op->spec->operand_count - 1;
        operand->weights = panels(cpu->kernels, op->matrices, inputs, outputs, op->forward.slice);
        operand->thin = inputs <= DP_THIN_CHANNELS && op->taps > 1 && op->spec->conv.stride == 1 &&
                        operand->spec->resampling == DP_SAME_SIZE;
        if (operand->tensor->spec->has_gradient)
            operand->transposed = operand->thin
                                      ? panels(cpu->kernels, 1, outputs, all, all)
                                      : panels(cpu->kernels, op->matrices, outputs, inputs,
                                               sliced ? op->backward.slice : inputs);
    }
}

/* A bound on any one buffer, for tiles of `height` rows that are loaded at `factor` times their
 * size. Winograd's blocks are counted as a tile of their own. */
static size_t scratch_for(const dp_cpu_op *op, const dp_tiling *t, int height, int factor) {
    int channels = dp_max(op->output->shape.channels, DP_MAX_TAPS * DP_THIN_CHANNELS);
    channels = dp_padded(dp_max(channels, op->inputs)) + DP_CHANNEL_BLOCK;
    int width = dp_ceil_div(t->width, t->columns) * t->unit;
    int pixels = (factor * height + 4) * (factor * width + 4);
    if (op->winograd)
        pixels = dp_max(pixels, DP_WINOGRAD_POSITIONS * DP_WINOGRAD_BLOCKS);
    return ((size_t)pixels * channels * sizeof(float) / DP_ALIGNMENT | 1) * DP_ALIGNMENT;
}

static int tile_height(const dp_tiling *t) { return dp_ceil_div(t->height, t->rows) * t->unit; }

/* Its transforms pay with enough channels, and its larger weights with enough pixels. */
static bool suits_winograd(const dp_cpu_op *op) {
    dp_shape shape = op->output->shape;
    return op->taps == DP_MAX_TAPS && op->spec->conv.stride == 1 && shape.height % 2 == 0 &&
           shape.width % 2 == 0 &&
           (size_t)shape.height * shape.width >= (size_t)4 * shape.channels &&
           dp_min(op->inputs, shape.channels) >= (op->cpu->kernels->narrow ? 48 : 32);
}

static size_t schedule_conv(const dp_cpu *cpu, dp_cpu_op *op) {
    dp_shape shape = op->output->shape;
    int stride = op->spec->conv.stride;
    op->winograd = suits_winograd(op);
    op->matrices = op->winograd ? DP_WINOGRAD_POSITIONS : op->taps;
    op->forward = cut(shape, op->winograd ? 2 : 1, op->taps == 1 ? 192 : 384 / stride, 48);
    op->backward = op->forward;
    limit_lanes(&op->backward, op, shape);
    slice(cpu, &op->forward, shape.channels, ANY_SLICE);
    slice(cpu, &op->backward, op->inputs, ANY_SLICE);
    shape_panels(cpu, op);
    return scratch_for(op, &op->forward, tile_height(&op->forward), stride);
}

/* Tiled at the coarse size. Going forward a tile streams through a few rows of scratch, so it can
 * be large, which keeps the share of its halo small. */
static size_t schedule_upconv(const dp_cpu *cpu, dp_cpu_op *op) {
    dp_shape coarse = op->operands[1].tensor->shape;
    op->matrices = op->taps;
    op->forward = cut(coarse, 1, 2048, DP_MAX_TILE_WIDTH);
    op->backward = cut(coarse, 1, 256, 16);
    limit_lanes(&op->backward, op, coarse);
    slice(cpu, &op->forward, op->output->shape.channels, MAX_UPCONV_SLICE);
    slice(cpu, &op->backward, coarse.channels, ANY_SLICE);
    shape_panels(cpu, op);
    size_t forward = scratch_for(op, &op->forward, 4, 2);
    size_t backward = scratch_for(op, &op->backward, tile_height(&op->backward), 2);
    return forward > backward ? forward : backward;
}

static size_t schedule_sum(const dp_cpu *cpu, dp_cpu_op *op) {
    int unit = 1;
    for (int i = 0; i < op->spec->operand_count; i++)
        if (op->operands[i].spec->resampling == DP_NEAREST)
            unit = 2;
    op->forward = cut(op->output->shape, unit, 256, 32);
    keep_whole(cpu, &op->forward, op->output->shape.channels);
    op->backward = op->forward;
    return scratch_for(op, &op->forward, tile_height(&op->forward), 1);
}

size_t dp_cpu_schedule(const dp_cpu *cpu, dp_cpu_op *op) {
    switch (op->spec->kind) {
    case DP_OP_CONV:
        return schedule_conv(cpu, op);
    case DP_OP_UPCONV:
        return schedule_upconv(cpu, op);
    case DP_OP_SUM:
        return schedule_sum(cpu, op);
    case DP_OP_JITTER:
    case DP_OP_SIGMOID:
        break;
    }
    op->forward = (dp_tiling){.lanes = dp_chunks(dp_shape_size(op->output->shape))};
    keep_whole(cpu, &op->forward, 1);
    op->backward = op->forward;
    return 0;
}
