/* Tiles, and views of them in tensors and in scratch. */
#pragma once

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels/prefetch.h"

typedef struct rect {
    int image, y, x, height, width;
} rect;

/* Channels. `first` is a multiple of DP_CHANNEL_BLOCK. */
typedef struct span {
    int first, count;
} span;

/* Pixels whose channels are floats, or bf16 if `narrow`. */
typedef struct plane {
    char *data;
    ptrdiff_t row, pixel; /* bytes */
    int channels;
    bool narrow;
} plane;

/* One slice of one lane. */
typedef struct task {
    const dp_cpu *cpu;
    const dp_cpu_op *op;
    const dp_tiling *tiling;
    int lane, first_tile, end_tile;
    span channels;
    char *scratch;
    prefetcher *prefetcher; /* or NULL */
} task;

INLINE char *thread_scratch(const dp_cpu *cpu, int thread) {
    return cpu->scratch + (size_t)thread * DP_SCRATCH_COUNT * cpu->scratch_size;
}

INLINE char *scratch_buffer(const task *t, dp_scratch buffer) {
    return t->scratch + buffer * t->cpu->scratch_size;
}

static task task_of(const dp_cpu_op *op, const dp_tiling *tiling, int channels, int index,
                    int thread) {
    int lane = index / tiling->slices, first = index % tiling->slices * tiling->slice;
    return (task){.cpu = op->cpu,
                  .op = op,

                  .tiling = tiling,
                  .lane = lane,
                  .first_tile = (int)((int64_t)lane * tiling->tiles / tiling->lanes),
                  .end_tile = (int)((int64_t)(lane + 1) * tiling->tiles / tiling->lanes),
                  .channels = {first, dp_min(tiling->slice, channels - first)},
                  .scratch = thread_scratch(op->cpu, thread)};
}

static rect tile_of(const dp_tiling *t, int index) {
    int row = index / t->columns % t->rows, column = index % t->columns;
    int top = row * t->height / t->rows, bottom = (row + 1) * t->height / t->rows;
    int left = column * t->width / t->columns, right = (column + 1) * t->width / t->columns;
    return (rect){index / t->columns / t->rows, top * t->unit, left * t->unit,
                  (bottom - top) * t->unit, (right - left) * t->unit};
}

INLINE rect grown(rect r, int halo) {
    return (rect){r.image, r.y - halo, r.x - halo, r.height + 2 * halo, r.width + 2 * halo};
}

INLINE rect scaled(rect r, int factor) {
    return (rect){r.image, r.y * factor, r.x * factor, r.height * factor, r.width * factor};
}

INLINE rect clipped(rect r, dp_shape shape) {
    int y = dp_max(r.y, 0), x = dp_max(r.x, 0);
    return (rect){r.image, y, x, dp_min(r.y + r.height, shape.height) - y,
                  dp_min(r.x + r.width, shape.width) - x};
}

INLINE span all_channels(const dp_cpu_tensor *tensor) { return (span){0, tensor->shape.channels}; }
INLINE int value_size(bool narrow) { return NARROW && narrow ? ELEMENT_SIZE : (int)sizeof(float); }

INLINE char *at(plane p, int y, int x, int c) {
    return p.data + y * p.row + x * p.pixel + (ptrdiff_t)c * value_size(p.narrow);
}

INLINE char *float_at(plane p, int y, int x, int c) {
    p.narrow = false;
    return at(p, y, x, c);
}

/* Channels from `c` on; those that the plane lacks are zero. */
INLINE duo get(plane p, int y, int x, int c) {
    return NARROW && p.narrow ? load_first_elements(at(p, y, x, c), p.channels - c)
                              : load_first_duo(at(p, y, x, c), p.channels - c);
}

/* For tensors, whose next row is far away and comes next. */
INLINE duo get_and_look_ahead(plane p, int y, int x, int c) {
    __builtin_prefetch((const void *)((uintptr_t)at(p, y, x, c) + p.row));
    return get(p, y, x, c);
}

INLINE void put(plane p, int y, int x, int c, duo d) {
    if (NARROW && p.narrow)
        store_first_elements(at(p, y, x, c), d, p.channels - c);
    else
        store_first_duo(at(p, y, x, c), d, p.channels - c);
}

/* The part `inner` of a plane that covers `outer`. */
INLINE plane within(plane p, rect outer, rect inner) {
    p.data = at(p, inner.y - outer.y, inner.x - outer.x, 0);
    return p;
}

/* One image of a tensor's values or gradient. */
INLINE plane tensor_plane(const dp_cpu_tensor *tensor, void *data, int image, span channels) {
    ptrdiff_t size = value_size(tensor->narrow), pixel = tensor->shape.channels * size;
    ptrdiff_t row = tensor->shape.width * pixel;
    return (plane){(char *)data + row * tensor->shape.height * image + channels.first * size, row,
                   pixel, channels.count, tensor->narrow};
}

/* Scratch holds whole vectors. */
INLINE plane scratch_plane(const task *t, dp_scratch buffer, int width, int channels, bool narrow) {
    channels = dp_round_up(channels, VEC);
    ptrdiff_t pixel = (ptrdiff_t)channels * value_size(narrow);
    return (plane){scratch_buffer(t, buffer), width * pixel, pixel, channels, narrow};
}

/* For planes that a product walks down pixel by pixel: an odd number of cache lines to a pixel
 * spreads them over the cache's sets. */
INLINE int spread_out(int channels) { return channels % 32 ? channels : channels + 16; }

/* A task's share of per-lane sums: two arrays with a value per channel, or NULL. */
typedef struct sums {
    float *first, *second;
} sums;

static sums begin_sums(const task *t, float *lanes, const dp_cpu_tensor *tensor, span channels) {
    if (!lanes || !tensor->spec->normalized)
        return (sums){0};
    size_t padded = dp_padded(tensor->shape.channels);
    float *first = lanes + 2 * padded * t->lane + channels.first;
    memset(first, 0, dp_padded(channels.count) * sizeof(float));
    memset(first + padded, 0, dp_padded(channels.count) * sizeof(float));
    return (sums){first, first + padded};
}

INLINE void add_to(void *floats, vec v) { store(floats, load(floats) + v); }

INLINE void add_sums(sums s, int c, int channels, duo first, duo second) {
    BOTH(i) if (s.first && c + i * VEC < channels) {
        add_to(s.first + c + i * VEC, first.v[i]);
        add_to(s.second + c + i * VEC, second.v[i]);
    }
}
