/* The one matrix product, C = A B, behind every convolution and gradient.
 *
 * A is never gathered: its rows lie on a grid (the pixels of a tile, say), and each row is a grid
 * of runs (the taps), each `depth` words long. */
#pragma once

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels/prefetch.h"

typedef struct row_axis {
    int count;
    ptrdiff_t a, c; /* bytes */
} row_axis;

typedef struct run_axis {
    int count;
    ptrdiff_t a; /* bytes */
    int b;       /* along B's depth */
} run_axis;

/* C's rows are floats, written in whole vectors. `first_column` starts a panel. */
typedef struct product {
    const char *a;
    char *c;
    row_axis rows[2];
    run_axis runs[2];
    int depth;
    ptrdiff_t a_step; /* bytes between the words of a run */
    dp_panels b;
    int first_depth, first_column, columns;
    bool accumulate;
} product;

/* Where the next block's rows are. */
typedef struct row_cursor {
    int left, inner;
    ptrdiff_t a, c;
} row_cursor;

INLINE void advance(const product *p, row_cursor *cursor) {
    cursor->a += p->rows[1].a;
    cursor->c += p->rows[1].c;
    if (++cursor->inner == p->rows[1].count) {
        cursor->a += p->rows[0].a - cursor->inner * p->rows[1].a;
        cursor->c += p->rows[0].c - cursor->inner * p->rows[1].c;
        cursor->inner = 0;
    }
}

/* Rows past the last repeat it. */
INLINE void multiply_block(const product *p, const vec *panel, char *c, row_cursor *next,
                           const int rows, const int vectors) {
    const char *a_rows[MAX_BLOCK_ROWS];
    char *volatile c_rows[MAX_BLOCK_ROWS]; /* kept out of the registers that the loop needs */
    vec block[MAX_BLOCK_ROWS][PANEL_VECTORS];
    row_cursor cursor = *next;
    UNROLL for (int i = 0; i < rows; i++) {
        a_rows[i] = p->a + cursor.a;
        c_rows[i] = c + cursor.c;
        UNROLL for (int v = 0; v < vectors; v++) block[i][v] =
            p->accumulate ? load(c + cursor.c + v * sizeof(vec)) : splat(0);
        if (--cursor.left > 0)
            advance(p, &cursor);
    }
    *next = cursor;
    for (int outer = 0; outer < p->runs[0].count; outer++)
        for (int inner = 0; inner < p->runs[1].count; inner++) {
            ptrdiff_t at = outer * p->runs[0].a + inner * p->runs[1].a;
            const vec *b =
                panel + (ptrdiff_t)(outer * p->runs[0].b + inner * p->runs[1].b) * vectors;
            const vec *end = b + (ptrdiff_t)p->depth * vectors;
            do {
                UNROLL for (int i = 0; i < rows; i++) {
                    vec a = splat_word(a_rows[i] + at);
                    UNROLL for (int v = 0; v < vectors; v++) block[i][v] =
                        dot(block[i][v], a, b[v]);
                }
                at += p->a_step;
                b += vectors;
            } while (b < end);
        }
    UNROLL for (int i = 0; i < rows; i++) {
        char *row = c_rows[i];
        UNROLL for (int v = 0; v < vectors; v++) store(row + v * sizeof(vec), block[i][v]);
    }
}

/* A function for each shape of block, so that its loop has the registers to itself. */
typedef void block_kernel(const product *p, const vec *panel, char *c, row_cursor *cursor);
enum { SHORT_BLOCK_ROWS = 4 };

#define BLOCK_KERNELS(vectors)                                                                     \
    static void full_block_##vectors(const product *p, const vec *b, char *c, row_cursor *at) {    \
        multiply_block(p, b, c, at, block_rows(vectors), dp_min(vectors, PANEL_VECTORS));          \
    }                                                                                              \
    static void short_block_##vectors(const product *p, const vec *b, char *c, row_cursor *at) {   \
        multiply_block(p, b, c, at, SHORT_BLOCK_ROWS, dp_min(vectors, PANEL_VECTORS));             \
    }
BLOCK_KERNELS(1)
BLOCK_KERNELS(2)
BLOCK_KERNELS(3)
BLOCK_KERNELS(4)

static void multiply_panel(prefetcher *ahead, const product *p, const vec *panel, char *c,
                           int vectors) {
    static block_kernel *const kernels[][2] = {{full_block_1, short_block_1},
                                               {full_block_2, short_block_2},
                                               {full_block_3, short_block_3},
                                               {full_block_4, short_block_4}};
    int rows = block_rows(vectors);
    int work = p->runs[0].count * p->runs[1].count * p->depth * vectors * rows;
    row_cursor cursor = {.left = p->rows[0].count * p->rows[1].count};
    while (cursor.left > 0) {
        if (ahead)
            prefetch_during(ahead, work);
        bool ends_short = cursor.left <= SHORT_BLOCK_ROWS ||
                          (cursor.left > rows && cursor.left <= 2 * SHORT_BLOCK_ROWS);
        kernels[vectors - 1][ends_short](p, panel, c, &cursor);
    }
}

INLINE int panel_width(dp_panels panels, int first_column) {
    return dp_min(panels.width, panels.columns - first_column);
}

/* The vector at `column` of the panels' first row; the next row is `*step` vectors on. */
INLINE vec *panel_column(dp_panels panels, int column, ptrdiff_t *step) {
    int first = column / panels.width * panels.width;
    *step = panel_width(panels, first) / VEC;
    return (vec *)(panels.words + (size_t)first * panels.depth + (column - first));
}

/* `ahead` may be NULL. */
static void multiply(prefetcher *ahead, product p) {
    /* Runs that follow each other in both A and B are one longer run. */
    if (p.runs[1].a == p.depth * p.a_step && p.runs[1].b == p.depth) {
        p.depth *= p.runs[1].count;
        p.runs[1].count = 1;
    }
    for (int column = 0; column < p.columns; column += p.b.width) {
        ptrdiff_t vectors;
        const vec *panel = panel_column(p.b, p.first_column + column, &vectors);
        panel += p.first_depth * vectors;
        multiply_panel(ahead, &p, panel, p.c + column * sizeof(float), (int)vectors);
    }
}
