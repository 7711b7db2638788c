/* Winograd's F(2 x 2, 3 x 3): a block of 2 x 2 outputs from 16 products in place of 36.
 *
 *     outputs = A' [(G weights G') * (B' inputs B)] A
 *
 * Each of the 16 positions in the brackets is a matrix product over the channels. Transforms are
 * done in float. The planes passed in hold floats and are padded to whole blocks. */
#pragma once

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/tile.h"

static const float WINOGRAD_G[4][3] = {
    {1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};

INLINE float share_of_tap(int position, int tap) {
    return WINOGRAD_G[position / 4][tap / 3] * WINOGRAD_G[position % 4][tap % 3];
}

INLINE int blocks_in(int pixels) { return (pixels + 1) / 2; }

/* One row of B' inputs is the sum or the difference of two rows of inputs. */
typedef struct row_mix {
    int first, second;
    float sign;
} row_mix;

static const row_mix INPUT_MIX[4] = {{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}};

/* Row `row` of the transform of the block whose top left input is at `corner`. */
INLINE void transform_input(vec to[4], const char *corner, plane from, int row) {
    const char *first = corner + INPUT_MIX[row].first * from.row;
    const char *second = corner + INPUT_MIX[row].second * from.row;
    vec mixed[4];
    UNROLL for (int x = 0; x < 4; x++) mixed[x] =
        load(first + x * from.pixel) + INPUT_MIX[row].sign * load(second + x * from.pixel);
    UNROLL for (int x = 0; x < 4; x++) to[x] =
        mixed[INPUT_MIX[x].first] + INPUT_MIX[x].sign * mixed[INPUT_MIX[x].second];
}

/* Row `row` of A gradient A', the adjoint of the output's transform. */
INLINE void transform_gradient(vec to[4], const char *corner, plane from, int row) {
    static const float top[4] = {1, 1, 1, 0}, bottom[4] = {0, 1, -1, -1};
    const char *below = corner + from.row;
    vec left = top[row] * load(corner) + bottom[row] * load(below);
    vec right = top[row] * load(corner + from.pixel) + bottom[row] * load(below + from.pixel);
    to[0] = left;
    to[1] = left + right;
    to[2] = left - right;
    to[3] = -right;
}

INLINE char *block_corner(plane p, int block, int columns) {
    return float_at(p, block / columns * 2, block % columns * 2, 0);
}

/* `to` has a "row" for each block and a "pixel" for each position. */
static void transform_inputs(plane to, plane from, int first, int count, int columns) {
    for (int block = 0; block < count; block++) {
        const char *corner = block_corner(from, first + block, columns);
        for (int c = 0; c < from.channels; c += DUO) {
            UNROLL for (int row = 0; row < 4; row++) {
                vec low[4], high[4];
                transform_input(low, corner + c * sizeof(float), from, row);
                transform_input(high, corner + (c + VEC) * sizeof(float), from, row);
                UNROLL for (int x = 0; x < 4; x++) store_first_elements(
                    to.data + block * to.row + (4 * row + x) * to.pixel + c * ELEMENT_SIZE,
                    (duo){{low[x], high[x]}}, from.channels - c);
            }
        }
    }
}

static void transform_outputs(plane to, plane from, int first, int count, int columns) {
    for (int block = 0; block < count; block++) {
        char *corner = block_corner(to, first + block, columns);
        for (int c = 0; c < from.channels; c += VEC) {
            vec rows[2][4];
            UNROLL for (int x = 0; x < 4; x++) {
                vec m[4];
                UNROLL for (int y = 0; y < 4; y++) m[y] = load(float_at(from, block, 4 * y + x, c));
                rows[0][x] = m[0] + m[1] + m[2];
                rows[1][x] = m[1] - m[2] - m[3];
            }
            UNROLL for (int y = 0; y < 2; y++) {
                char *left = corner + y * to.row + c * sizeof(float);
                store(left, rows[y][0] + rows[y][1] + rows[y][2]);
                store(left + to.pixel, rows[y][1] - rows[y][2] - rows[y][3]);
            }
        }
    }
}

/* One line more than a power of two keeps the rows from competing for the same cache sets. */
INLINE plane positions_plane(const task *t, dp_scratch buffer, int channels, bool narrow) {
    plane p = scratch_plane(t, buffer, DP_WINOGRAD_POSITIONS, channels, narrow);
    p.row += CACHE_LINE;
    return p;
}

/* `input` has `channels` channels, and a halo of 1 around the outputs `r`. */
static void winograd_conv(const task *t, plane input, int channels, rect r, dp_panels weights,
                          span outputs, plane result) {
    int columns = blocks_in(r.width), blocks = blocks_in(r.height) * columns;
    int depth = words_for(channels), groups = dp_ceil_div(blocks, DP_WINOGRAD_BLOCKS);
    plane inputs = positions_plane(t, DP_SCRATCH_ROWS, channels, true);
    for (int group = 0; group < groups; group++) {
        int first = group * DP_WINOGRAD_BLOCKS, count = dp_min(DP_WINOGRAD_BLOCKS, blocks - first);
        transform_inputs(inputs, input, first, count, columns);
        for (int c = 0; c < outputs.count; c += weights.width) {
            int width = dp_min(weights.width, outputs.count - c);
            plane products = positions_plane(t, DP_SCRATCH_TAPS, width, false), part = result;
            for (int position = 0; position < DP_WINOGRAD_POSITIONS; position++)
                multiply(t->prefetcher,
                         (product){.a = at(inputs, 0, position, 0),
                                   .c = at(products, 0, position, 0),
                                   .rows = {{.count = 1}, {count, inputs.row, products.row}},
                                   .runs = {{.count = 1}, {.count = 1}},
                                   .depth = depth,
                                   .a_step = WORD_SIZE,
                                   .b = weights,
                                   .first_depth = position * depth,
                                   .first_column = outputs.first + c,
                                   .columns = width});
            part.data += c * sizeof(float);
            transform_outputs(part, products, first, count, columns);
        }
    }
}

/* A word holds a block from the first half of the tile and one from the second. */
INLINE void pair_blocks(char *to, ptrdiff_t position_step, const char *first, const char *second,
                        plane from, int row, const bool is_input) {
    vec a[4], b[4] = {0};
    (is_input ? transform_input : transform_gradient)(a, first, from, row);
    if (NARROW && second)
        (is_input ? transform_input : transform_gradient)(b, second, from, row);
    UNROLL for (int x = 0; x < 4; x++) store(to + x * position_step, interleave(a[x], b[x]));
}

/* Adds to `total`, which has a row for each position and a pixel for each of the input's channels.
 * `gradient` must be zero where the blocks reach past `r`. */
static void winograd_correlate(const task *t, plane input, int channels, plane gradient, rect r,
                               plane total, bool accumulate) {
    int columns = blocks_in(r.width), blocks = blocks_in(r.height) * columns;
    int depth = words_for(blocks);
    plane inputs =
        scratch_plane(t, DP_SCRATCH_INPUT_PAIRS, depth, spread_out(input.channels), false);
    dp_panels panels = {(float *)scratch_buffer(t, DP_SCRATCH_GRADIENT_PAIRS), depth,
                        gradient.channels, PANEL};
    ptrdiff_t panels_size = (ptrdiff_t)depth * panels.columns * WORD_SIZE + CACHE_LINE;
    inputs.row += CACHE_LINE;
    for (int row = 0; row < 4; row++) {
        for (int k = 0; k < depth; k++) {
            bool paired = k + depth < blocks;
            const char *first = block_corner(input, k, columns);
            const char *second = block_corner(input, paired ? k + depth : k, columns);
            for (size_t i = 0; i < input.channels * sizeof(float); i += sizeof(vec))
                pair_blocks(at(inputs, 0, k, 0) + i, inputs.row, first + i, second + i, input, row,
                            true);
            first = block_corner(gradient, k, columns);
            second = block_corner(gradient, k + depth, columns);
            for (int start = 0; start < panels.columns; start += PANEL) {
                int width = panel_width(panels, start);
                float *to = panels.words + (size_t)start * depth + (size_t)k * width;
                for (size_t i = start * sizeof(float); i < (start + width) * sizeof(float);
                     i += sizeof(vec), to += VEC)
                    pair_blocks((char *)to, panels_size, first + i, paired ? second + i : NULL,
                                gradient, row, false);
            }
        }
        for (int x = 0; x < 4; x++) {
            dp_panels b = panels;
            b.words += x * panels_size / WORD_SIZE;
            multiply(t->prefetcher,
                     (product){.a = at(inputs, x, 0, 0),
                               .c = at(total, 4 * row + x, 0, 0),
                               .rows = {{.count = 1}, {channels, WORD_SIZE, total.pixel}},
                               .runs = {{.count = 1}, {.count = 1}},
                               .depth = depth,
                               .a_step = inputs.pixel,
                               .b = b,
                               .columns = b.columns,
                               .accumulate = accumulate});
        }
    }
}
