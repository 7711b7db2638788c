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

/* Rows past the last repeat it and are not stored. */
INLINE void multiply_block(const product *p, const vec *panel, char *c, row_cursor *cursor,
                           const int rows, const int vectors) {
    const char *a_rows[MAX_BLOCK_ROWS];
    char *c_rows[MAX_BLOCK_ROWS];
    vec block[MAX_BLOCK_ROWS][PANEL_VECTORS];
    int stored = cursor->left;
    UNROLL for (int i = 0; i < rows; i++) {
        a_rows[i] = p->a + cursor->a;
        c_rows[i] = c + cursor->c;
        if (--cursor->left > 0)
            advance(p, cursor);
        UNROLL for (int v = 0; v < vectors; v++) block[i][v] =
            p->accumulate ? load(c_rows[i] + v * sizeof(vec)) : splat(0);
    }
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
        UNROLL for (int v = 0; v < vectors; v++) if (i < stored)
            store(c_rows[i] + v * sizeof(vec), block[i][v]);
    }
}

INLINE void multiply_panel(prefetcher *ahead, const product *p, const vec *panel, char *c,
                           const int vectors) {
    row_cursor cursor = {.left = p->rows[0].count * p->rows[1].count};
    int work = p->runs[0].count * p->runs[1].count * p->depth * vectors * block_rows(vectors);
    while (cursor.left > 0) {
        if (ahead && ahead->count)
            prefetch_during(ahead, work);
        if (cursor.left <= 4 || (cursor.left <= 8 && cursor.left > block_rows(vectors)))
            multiply_block(p, panel, c, &cursor, 4, vectors);
        else
            multiply_block(p, panel, c, &cursor, block_rows(vectors), vectors);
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
        char *c = p.c + column * sizeof(float);
        if (vectors == 1)
            multiply_panel(ahead, &p, panel, c, 1);
        else if (vectors == 2 || PANEL_VECTORS == 2)
            multiply_panel(ahead, &p, panel, c, 2);
        else if (vectors == 3)
            multiply_panel(ahead, &p, panel, c, PANEL_VECTORS - 1);
        else
            multiply_panel(ahead, &p, panel, c, PANEL_VECTORS);
    }
}
