/* The CPU back end's state, shared by its driver and its kernels.
 *
 * Tensors are channels-last. Each op cuts its output into tiles, deals the tiles to lanes, and may
 * cut the channels into slices; a task is one slice of one lane. Sums are kept per lane and added
 * in lane order. Tiles and lanes depend on shapes alone, and slices share no sums, so the number of
 * threads changes no result. */
#pragma once

#include "backend/backend.h"
#include "base/numbers.h"
#include "graph/program.h"

enum {
    DP_CHANNEL_BLOCK = 16, /* arrays with a value per channel are padded with zeros to this */
    DP_FLAT_CHUNK = 8192,  /* values in a task of an op that ignores shape */
    DP_MAX_TILE_WIDTH = 64,
    DP_MAX_TAPS = 9,
    DP_WINOGRAD_POSITIONS = 16,
    DP_WINOGRAD_BLOCKS = 24, /* transformed and multiplied together */
    DP_THIN_CHANNELS = 4,
};

/* A thread's scratch buffers. Each holds one tile of any op, with its halo. */
typedef enum dp_scratch {
    DP_SCRATCH_INPUT,
    DP_SCRATCH_INPUT_PAIRS,
    DP_SCRATCH_GRADIENT,
    DP_SCRATCH_GRADIENT_PAIRS,
    DP_SCRATCH_RESULT,
    DP_SCRATCH_TAPS,
    DP_SCRATCH_ROWS,
    DP_SCRATCH_COUNT,
} dp_scratch;

/* The right side of a product, in 32-bit words (a float, or two bf16 that follow each other along
 * the depth). Panels of `width` columns follow each other, each depth x width; the last may be
 * narrower. */
typedef struct dp_panels {
    float *words;
    int depth, columns, width;
} dp_panels;

typedef struct dp_cpu_tensor {
    const dp_program_tensor *spec;
    dp_shape shape;
    bool narrow; /* stored as bf16 */
    void *values, *gradient;
    float *mean, *inverse_deviation;
    float *scale, *shift; /* the norm as an affine map; the identity if there is none */
    /* The norm's adjoint: gradient_gain * gradient + value_gain * value + gradient_shift. */
    float *gradient_gain, *value_gain, *gradient_shift;
} dp_cpu_tensor;

typedef struct dp_cpu_operand {
    const dp_operand *spec;
    dp_cpu_tensor *tensor;
    /* The activation is max(scale * value + upper_shift, slope * scale * value + lower_shift). */
    float *upper_shift, *lower_shift;
    float *centre;        /* what centring has subtracted */
    int first_input;      /* among the convolution's input channels */
    dp_panels weights;    /* (tap, input) x output */
    dp_panels transposed; /* (tap, output) x input, or for `thin` output x (tap, input) */
    bool thin;            /* so few channels that the taps share a vector */
    float *gradient_sums; /* per lane and channel: of the gradient, and of it times the value */
} dp_cpu_operand;

typedef struct dp_tiling {
    int unit;          /* tiles start and end on multiples of this */
    int height, width; /* of an image, in units */
    int rows, columns; /* tiles in an image */
    int tiles, lanes;
    int slice, slices; /* channels in a slice, and their number */
} dp_tiling;

typedef struct dp_cpu_op {
    const struct dp_cpu *cpu;
    const dp_op *spec;
    dp_cpu_operand operands[2];
    dp_cpu_tensor *output;
    dp_tiling forward, backward; /* slices cut the outputs going forward, the inputs going back */
    int inputs, taps;
    bool winograd;
    int matrices; /* of inputs x outputs: one for each tap, or each of Winograd's positions */
    float *bias;
    float *lane_gradients; /* per lane: a row for each matrix and input, and one for the bias */
    int lane_sum_tasks;
} dp_cpu_op;

typedef struct dp_cpu {
    dp_engine engine;
    dp_program program;
    const struct dp_cpu_kernels *kernels;
    const struct dp_cpu_kernels *float_kernels; /* the same, or their fp32 twin */
    dp_parameter parameters[DP_MAX_PARAMETERS];
    int parameter_count;
    size_t block_size;
    dp_cpu_tensor tensors[DP_MAX_PROGRAM_TENSORS];
    dp_cpu_op ops[DP_MAX_OPS];
    void *memory;
    char *scratch;
    size_t scratch_size; /* of one buffer */
    float *moment_sums;  /* per lane and channel: of the output, and of its square */
    double *chunk_sums;

    /* What the running tasks work on. */
    unsigned parts;
    const dp_step *step;
    float gradient_scale;
} dp_cpu;

typedef void dp_cpu_task(void *context, int task, int thread);

typedef struct dp_cpu_kernels {
    const char *name;
    int vector, panel; /* floats in a vector, and in the widest panel */
    bool narrow;       /* multiplies in bf16 */

    /* The context is a dp_cpu_op. */
    dp_cpu_task *forward[DP_OP_SIGMOID + 1], *backward[DP_OP_SIGMOID + 1];
    dp_cpu_task *add_lanes; /* lane_sum_tasks of them */
    dp_cpu_task *loss;      /* a task per forward lane of the last op, into chunk_sums */

    /* The context is the dp_cpu. */
    dp_cpu_task *pack_weights;     /* DP_WINOGRAD_POSITIONS tasks per op */
    dp_cpu_task *gradient_squares; /* a task per chunk of the parameters, into chunk_sums */
    dp_cpu_task *adam;             /* a task per chunk of the parameters */
    dp_cpu_task *muon; /* a task per parameter, Adam where Muon does not apply; fp32 sets only */
} dp_cpu_kernels;

extern const dp_cpu_kernels dp_kernels_generic, dp_kernels_avx2, dp_kernels_avx512,
    dp_kernels_avx512bf16;

static inline int dp_padded(int channels) { return dp_round_up(channels, DP_CHANNEL_BLOCK); }
static inline int dp_chunks(size_t size) {
    return (int)((size + DP_FLAT_CHUNK - 1) / DP_FLAT_CHUNK);
}
static inline int dp_gradient_rows(const dp_cpu_op *op) { return op->matrices * op->inputs + 1; }

/* dispatch.c */
dp_status dp_cpu_choose_kernels(const char *name, dp_precision precision,
                                const dp_cpu_kernels **kernels, dp_error *error);

/* schedule.c: sets the op's tilings and the shapes of its panels. Returns the scratch_size it
 * needs. */
size_t dp_cpu_schedule(const dp_cpu *cpu, dp_cpu_op *op);

/* channels.c: the small serial steps between ops. */
void dp_cpu_prepare_op(const dp_cpu *cpu, dp_cpu_op *op);
void dp_cpu_finish_norm(const dp_cpu *cpu, const dp_cpu_op *op);
void dp_cpu_finish_gradients(const dp_cpu *cpu, const dp_cpu_op *op);

/* run.c */
void dp_cpu_run(dp_engine *engine, unsigned parts, const dp_step *step);
