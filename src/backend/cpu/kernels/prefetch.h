/* Loading and storing a tile would wait for memory, and its products would leave memory idle. So
 * the products fetch, a few lines at a time, what the next load and store will touch. */
#pragma once

#include "backend/cpu/kernels/vector.h"

#include <stddef.h>

enum { CACHE_LINE = 64, BURST = 16 * CACHE_LINE, MAX_AREAS = 4 };

typedef struct area {
    const char *row;
    ptrdiff_t pitch, bytes;
    int rows;
} area;

/* Work is counted in vector multiplications. */
typedef struct prefetcher {
    area areas[MAX_AREAS];
    int count, current;
    ptrdiff_t offset;
    int64_t work, earlier_work; /* for this tile so far, and for the one before */
    int64_t bursts, next_burst, work_per_burst;
} prefetcher;

INLINE void begin_prefetch(prefetcher *p) { *p = (prefetcher){.earlier_work = p->work}; }

/* The bursts are spread over a little less work than the tile before took. */
INLINE void add_area(prefetcher *p, area a) {
    p->areas[p->count++] = a;
    p->bursts += a.rows * ((a.bytes + BURST - 1) / BURST);
    p->work_per_burst = p->earlier_work ? p->earlier_work * 7 / 8 / p->bursts : BURST;
}

INLINE void prefetch_during(prefetcher *p, int work) {
    for (p->work += work; p->next_burst < p->work && p->current < p->count;) {
        area *a = &p->areas[p->current];
        ptrdiff_t end = p->offset + BURST < a->bytes ? p->offset + BURST : a->bytes;
        for (ptrdiff_t offset = p->offset; offset < end; offset += CACHE_LINE)
            __builtin_prefetch(a->row + offset);
        p->next_burst += p->work_per_burst;
        p->offset = end == a->bytes ? 0 : end;
        if (end == a->bytes) {
            a->row += a->pitch;
            p->current += --a->rows == 0;
        }
    }
}
