#include "fit/auto/tiler.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "fit/auto/patch.h"

#include <math.h>
#include <string.h>

enum { USUAL_CORE = 128, LARGEST_CORE = 1024, MARGIN = 12 };

/* Noise does not reach this many deviations, so a larger change would be the network's mistake. */
static const float LARGEST_CHANGE = 8;

/* Each thread takes whole tiles through an engine of its own. */
typedef struct worker {
    dp_engine *engine;
    dp_patch patch;
} worker;

struct dp_tiler {
    int core, threads;
    size_t block_size;
    const dp_pass *pass;
    int first;
    worker workers[];
};

static int core_side(const dp_scan *scan, int requested) {
    int longest = dp_max(scan->height, scan->width);
    int most = requested ? dp_min(requested, LARGEST_CORE) : USUAL_CORE;
    return dp_round_up(dp_ceil_div(longest, dp_ceil_div(longest, most)), DP_SMALL_MULTIPLE);
}

dp_status dp_tiler_create(const dp_small_shape *shape, const dp_scan *scan,
                          const dp_options *options, dp_tiler **tiler, dp_error *error) {
    int core = core_side(scan, options->tile), side = core + 2 * MARGIN;
    int threads = dp_min(dp_thread_count(options->compute.threads),
                         dp_ceil_div(scan->height, core) * dp_ceil_div(scan->width, core));
    dp_tiler *created = dp_alloc(1, sizeof *created + threads * sizeof(worker));
    if (!created)
        return dp_fail_memory(error);
    dp_graph graph;
    dp_small_network(&graph, shape, 1, side);
    created->core = core;
    created->threads = threads;
    created->block_size = graph.block_size;

    dp_compute alone = options->compute;
    alone.threads = 1;
    for (worker *w = created->workers; w < created->workers + threads; w++) {
        dp_status status =
            dp_patch_allocate(&w->patch, side, shape->channels)
                ? dp_engine_create(&graph, DP_FOR_INFERENCE, &alone, &w->engine, error)
                : dp_fail_memory(error);
        if (status) {
            dp_tiler_destroy(created);
            return status;
        }
    }
    *tiler = created;
    return DP_OK;
}

void dp_tiler_destroy(dp_tiler *tiler) {
    for (int i = 0; tiler && i < tiler->threads; i++) {
        if (tiler->workers[i].engine)
            dp_engine_destroy(tiler->workers[i].engine);
        dp_free(tiler->workers[i].patch.pixels);
    }
    dp_free(tiler);
}

void dp_tiler_load(dp_tiler *tiler, const float *parameters) {
    for (int i = 0; i < tiler->threads; i++)
        memcpy(tiler->workers[i].engine->parameters, parameters, tiler->block_size * sizeof(float));
}

const dp_engine *dp_tiler_engine(const dp_tiler *tiler) { return tiler->workers[0].engine; }

int dp_tiler_count(const dp_tiler *tiler, const dp_sheet *sheet) {
    return dp_ceil_div(sheet->place.height, tiler->core) *
           dp_ceil_div(sheet->place.width, tiler->core);
}

static bool is_empty(const dp_patch *patch) {
    for (int i = 0; i < patch->side * patch->side * patch->channels; i++)
        if (!isnan(patch->pixels[i]))
            return false;
    return true;
}

/* Leaves the sum of the outputs in the patch's scratch. */
static void sum_orientations(worker *w, const dp_pass *pass) {
    /* Any two that follow each other differ in every respect that they can. */
    static const int ORDER[DP_ORIENTATIONS] = {0, 7, 1, 6, 3, 4, 2, 5};
    const dp_patch *patch = &w->patch;
    int side = patch->side, channels = patch->channels;
    memset(patch->scratch, 0, sizeof(float) * side * side * channels);
    for (int i = 0; i < pass->orientations && !is_empty(patch); i++) {
        int orientation = ORDER[(pass->first_orientation + i) % DP_ORIENTATIONS];
        dp_copy_turned(patch->features, side, DP_SMALL_FEATURES * channels, orientation,
                       w->engine->input);
        dp_engine_run(w->engine, DP_FORWARD, NULL);
        dp_turn turn = dp_turn_of(side, orientation);
        for (int c = 0; c < pass->channels; c++)
            for (int y = MARGIN; y < side - MARGIN; y++)
                for (int x = MARGIN; x < side - MARGIN; x++)
                    patch->scratch[(y * side + x) * channels + c] +=
                        w->engine
                            ->output[(turn.start + y * turn.down + x * turn.right) * channels + c];
    }
}

static void store(const dp_patch *patch, const dp_pass *pass, dp_window core) {
    float share = 1 / (float)pass->orientations;
    for (int y = 0; y < core.height; y++) {
        size_t start = (size_t)(core.top + y) * pass->sheet->place.width + core.left;
        for (int x = 0; x < core.width; x++) {
            int p = (y + MARGIN) * patch->side + x + MARGIN;
            float unit = patch->units[p], limit = LARGEST_CHANGE * unit;
            for (int c = 0; c < pass->channels; c++) {
                int i = p * patch->channels + c;
                float change = patch->base[i] - patch->pixels[i] + unit * share * patch->scratch[i];
                change = change > limit ? limit : change;
                change = change < -limit ? -limit : change;
                pass->result[(start + x) * pass->channels + c] = patch->pixels[i] + change;
            }
        }
    }
}

static void run_tile(void *context, int task, int thread) {
    dp_tiler *tiler = context;
    worker *w = &tiler->workers[thread];
    const dp_sheet *sheet = tiler->pass->sheet;
    int tile = tiler->first + task, columns = dp_ceil_div(sheet->place.width, tiler->core);
    int top = tile / columns * tiler->core, left = tile % columns * tiler->core;
    dp_window core = {top, left, dp_min(tiler->core, sheet->place.height - top),
                      dp_min(tiler->core, sheet->place.width - left)};
    dp_window window = {sheet->place.top + top - MARGIN, sheet->place.left + left - MARGIN,
                        w->patch.side, w->patch.side};
    dp_sheet_gather(sheet, window, w->patch.pixels);
    dp_patch_encode(&w->patch, sheet, window);
    sum_orientations(w, tiler->pass);
    store(&w->patch, tiler->pass, core);
}

void dp_tiler_run(dp_tiler *tiler, const dp_pass *pass, int first, int count) {
    tiler->pass = pass;
    tiler->first = first;
    dp_parallel_for(tiler->threads, count, run_tile, tiler);
}
