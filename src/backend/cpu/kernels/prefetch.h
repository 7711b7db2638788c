/* Loading and storing a tile would wait for memory, and its products would leave memory idle. So
 * the products fetch, a few lines at a time, what the next load and store will touch. */
#pragma once

#include "backend/cpu/kernels/vector.h"

enum { CACHE_LINE = 64, MAX_AREAS = 6 };

typedef struct area {
    const char *row;
    ptrdiff_t pitch, bytes;
    int rows;
} area;

typedef struct prefetcher {
    area areas[MAX_AREAS];
    int count, current;
    ptrdiff_t offset;
    float lines;         /* in all areas */
    float work, earlier; /* multiplications so far for this tile, and for the one before */
    float due;           /* lines that should have been fetched by now and were not */
} prefetcher;

INLINE void begin_prefetch(prefetcher *p) { *p = (prefetcher){.earlier = p->work}; }

INLINE void add_area(prefetcher *p, area a) {
    p->areas[p->count++] = a;
    p->lines += (float)a.rows * (float)a.bytes / CACHE_LINE;
}

/* Spreads the lines over as much work as the tile before took. */
static __attribute__((noinline)) void prefetch_during(prefetcher *p, int work) {
    p->work += (float)work;
    p->due += (float)work * (p->earlier > 0 ? 1.1F * p->lines / p->earlier : 1 / 48.F);
    while (p->due >= 1 && p->current < p->count) {
        area *a = &p->areas[p->current];
        ptrdiff_t offset = p->offset, end = offset + (ptrdiff_t)p->due * CACHE_LINE;
        for (end = end < a->bytes ? end : a->bytes; offset < end; offset += CACHE_LINE)
            __builtin_prefetch(a->row + offset, 0, 2);
        p->due -= (float)(offset - p->offset) / CACHE_LINE;
        p->offset = offset;
        if (offset >= a->bytes) {
            p->offset = 0;
            a->row += a->pitch;
            p->current += --a->rows == 0;
        }
    }
}
