#include "fit/auto/nonlocal.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"

#include <math.h>
#include <string.h>

enum {
    PATCH = 8,
    AREA = PATCH * PATCH,
    GROUP = 32,
    STRIDE = 4, /* between the patches that start a group */
    REACH = 16, /* of the search */
    SEARCH = 2 * REACH,
    BLOCK = 64, /* blocks two apart touch no pixel in common, and so may run together */
    SIDE = BLOCK + SEARCH + PATCH,
    BLOCKS_PER_ROUND = 128,
};

/* Beyond this much contrast in a group, in variances, floats cannot invert its matrix. */
static const float MOST_CONTRAST = 1e4F;

/* This stage's share in the result. */
static const float BLEND = 0.4F;

/* Noise that is crowded into a few frequencies hides a patch as well as this much more would. */
static const float COLOURED_VARIANCE = 3;

/* Brightness, in units of the sheet's typical noise. */
typedef struct worker {
    float colours[SIDE * SIDE * 3];
    float noisy[SIDE * SIDE], guide[SIDE * SIDE], levels[SIDE * SIDE];
    float sums[SIDE * SIDE], weights[SIDE * SIDE];
    int members[GROUP];
} worker;

struct dp_nonlocal {
    int height, width, threads;
    int rows, columns; /* of blocks in each of the four interleaved sets */
    float *sums, *weights;
    const dp_sheet *sheet;
    dp_sheet estimate;
    float variance; /* that the regression assumes, at a level of 1 */
    int set, first;
    worker workers[];
};

dp_status dp_nonlocal_create(const dp_scan *scan, int threads, dp_nonlocal **nonlocal,
                             dp_error *error) {
    size_t pixels = (size_t)scan->height * scan->width;
    threads = dp_thread_count(threads);
    dp_nonlocal *created = dp_alloc(1, sizeof *created + threads * sizeof(worker));
    float *sums = created ? dp_alloc(2 * pixels, sizeof *sums) : NULL;
    if (!sums) {
        dp_free(created);
        return dp_fail_memory(error);
    }
    *created = (dp_nonlocal){.height = scan->height,
                             .width = scan->width,
                             .threads = threads,
                             .rows = dp_ceil_div(scan->height, 2 * BLOCK),
                             .columns = dp_ceil_div(scan->width, 2 * BLOCK),
                             .sums = sums,
                             .weights = sums + pixels};
    *nonlocal = created;
    return DP_OK;
}

void dp_nonlocal_destroy(dp_nonlocal *nonlocal) {
    if (nonlocal)
        dp_free(nonlocal->sums);
    dp_free(nonlocal);
}

int dp_nonlocal_rounds(const dp_nonlocal *nonlocal) {
    return 4 * dp_ceil_div(nonlocal->rows * nonlocal->columns, BLOCKS_PER_ROUND);
}

/* The distances from the patch at `at` to a row of SEARCH patches that starts at `row`. */
static void compare_row(const float *guide, int at, int row, float distances[SEARCH]) {
    float sums[SEARCH] = {0};
    for (int y = 0; y < PATCH; y++)
        for (int x = 0; x < PATCH; x++) {
            float value = guide[at + y * SIDE + x];
            const float *others = &guide[row + y * SIDE + x];
            for (int i = 0; i < SEARCH; i++)
                sums[i] += (others[i] - value) * (others[i] - value);
        }
    memcpy(distances, sums, sizeof sums);
}

/* False if too few patches are whole. Searches outwards, as near patches tend to be the best. */
static bool find_group(worker *w, int at) {
    float best[GROUP], distances[SEARCH];
    for (int i = 0; i < GROUP; i++)
        best[i] = INFINITY;
    for (int turn = 0; turn <= SEARCH; turn++) {
        int row = at + (turn % 2 ? -(turn + 1) / 2 : turn / 2) * SIDE - REACH;
        compare_row(w->guide, at, row, distances);
        if (turn == 0 && isnan(distances[REACH]))
            return false;
        for (int i = 0; i < SEARCH; i++) {
            if (!(distances[i] < best[GROUP - 1]))
                continue;
            int rank = GROUP - 1;
            for (; rank > 0 && best[rank - 1] > distances[i]; rank--) {
                best[rank] = best[rank - 1];
                w->members[rank] = w->members[rank - 1];
            }
            best[rank] = distances[i];
            w->members[rank] = row + i;
        }
    }
    return best[GROUP - 1] < INFINITY;
}

/* Each member becomes a column, less the group's mean. */
static void gather_group(const worker *w, const float *plane, float group[AREA][GROUP]) {
    for (int i = 0; i < AREA; i++) {
        const float *pixel = &plane[i / PATCH * SIDE + i % PATCH];
        float sum = 0;
        for (int m = 0; m < GROUP; m++)
            sum += group[i][m] = pixel[w->members[m]];
        for (int m = 0; m < GROUP; m++)
            group[i][m] -= sum / GROUP;
    }
}

/* The sum of `count` rows, each times its factor. */
static inline void combine(float rows[][GROUP], const float *factors, ptrdiff_t pitch, int count,
                           float result[GROUP]) {
    float sums[GROUP] = {0};
    for (int i = 0; i < count; i++)
        for (int m = 0; m < GROUP; m++)
            sums[m] += factors[i * pitch] * rows[i][m];
    memcpy(result, sums, sizeof sums);
}

/* Gauss-Jordan in place; a positive definite matrix needs no pivoting. */
static void invert(float matrix[GROUP][GROUP]) {
    for (int p = 0; p < GROUP; p++) {
        float pivot[GROUP], scale = 1 / matrix[p][p];
        for (int m = 0; m < GROUP; m++)
            pivot[m] = matrix[p][m] * scale;
        pivot[p] = 1 + scale; /* so that the other rows are left with -factor x scale there */
        for (int r = 0; r < GROUP; r++) {
            float factor = matrix[r][p];
            for (int m = 0; m < GROUP; m++)
                matrix[r][m] -= factor * pivot[m];
        }
        pivot[p] = scale;
        memcpy(matrix[p], pivot, sizeof pivot);
    }
}

/* The noise in the members is their deviations from the mean times (1 + X'X / variance)^-1, where
 * X holds the guide's deviations. */
static void regress(worker *w, float variance) {
    float group[AREA][GROUP], matrix[GROUP][GROUP], weights[GROUP];
    gather_group(w, w->guide, group);
    for (int r = 0; r < GROUP; r++) {
        combine(group, &group[0][r], GROUP, AREA, matrix[r]);
        for (int m = 0; m < GROUP; m++)
            matrix[r][m] /= variance;
        if (!(++matrix[r][r] < MOST_CONTRAST))
            return;
    }
    invert(matrix);
    for (int r = 0; r < GROUP; r++) {
        float kept = 0; /* the share of the noise that stays in this member */
        for (int m = 0; m < GROUP; m++) {
            float factor = (float)(m == r) - matrix[r][m] + 1.F / GROUP;
            kept += factor * factor;
        }
        weights[r] = 1 / fmaxf(kept, 1.F / GROUP);
    }

    gather_group(w, w->noisy, group);
    for (int i = 0; i < AREA; i++) {
        float noise[GROUP];
        combine(matrix, group[i], 1, GROUP, noise);
        for (int m = 0; m < GROUP; m++) {
            int at = w->members[m] + i / PATCH * SIDE + i % PATCH;
            w->sums[at] += weights[m] * (w->noisy[at] - noise[m] - w->guide[at]);
            w->weights[at] += weights[m];
        }
    }
}

static void gather_brightness(worker *w, const dp_sheet *sheet, dp_window window, float *plane) {
    dp_sheet_gather(sheet, window, w->colours);
    int last = sheet->channels - 1;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)SIDE * SIDE; i++) {
        const float *pixel = &w->colours[i * sheet->channels];
        plane[i] = ((pixel[0] + pixel[last / 2] + pixel[last]) / 3 - sheet->centre) / sheet->sigma;
    }
}

static void run_block(void *context, int task, int thread) {
    dp_nonlocal *n = context;
    worker *w = &n->workers[thread];
    int block = n->first + task;
    int top = (block / n->columns * 2 + n->set / 2) * BLOCK;
    int left = (block % n->columns * 2 + n->set % 2) * BLOCK;
    dp_window window = {top - REACH, left - REACH, SIDE, SIDE};
    gather_brightness(w, n->sheet, window, w->noisy);
    gather_brightness(w, &n->estimate, window, w->guide);
    dp_noise_levels(n->sheet->noise, window, w->colours, w->levels);
    memset(w->sums, 0, sizeof w->sums);
    memset(w->weights, 0, sizeof w->weights);

    for (int y = REACH; y < REACH + BLOCK; y += STRIDE)
        for (int x = REACH; x < REACH + BLOCK; x += STRIDE) {
            float level = w->levels[(y + PATCH / 2) * SIDE + x + PATCH / 2] / n->sheet->sigma;
            if (level > 0 && find_group(w, y * SIDE + x))
                regress(w, n->variance * level * level);
        }

    for (int i = 0; i < SIDE * SIDE; i++)
        if (w->weights[i] > 0) {
            size_t at = (size_t)(window.top + i / SIDE) * n->width + (window.left + i % SIDE);
            n->sums[at] += w->sums[i];
            n->weights[at] += w->weights[i];
        }
}

static float assumed_variance(const dp_sheet *sheet) {
    dp_noise_summary noise = dp_noise_summarize(sheet->noise);
    float brightness = sheet->channels == 1 ? 1 : (1 + 2 * noise.channel_correlation) / 3;
    return AREA * brightness * (noise.coloured ? COLOURED_VARIANCE : 1);
}

void dp_nonlocal_run(dp_nonlocal *n, const dp_sheet *sheet, float *estimate, int round) {
    int rounds = dp_nonlocal_rounds(n);
    n->sheet = sheet;
    n->estimate = *sheet;
    dp_sheet_point_at(&n->estimate, estimate);
    n->variance = assumed_variance(sheet);
    n->set = round % 4;
    n->first = round / 4 * BLOCKS_PER_ROUND;
    dp_parallel_for(n->threads, dp_min(BLOCKS_PER_ROUND, n->rows * n->columns - n->first),
                    run_block, n);
    if (round < rounds - 1)
        return;
    for (size_t i = 0; i < (size_t)n->height * n->width; i++) {
        /* One more vote for no change, which decides where the groups were few or poor. */
        float change = BLEND * sheet->sigma * n->sums[i] / (n->weights[i] + 1);
        for (int c = 0; c < sheet->channels; c++)
            estimate[i * sheet->channels + c] += change;
        n->sums[i] = n->weights[i] = 0;
    }
}
