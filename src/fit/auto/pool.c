#include "fit/auto/pool.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"

enum { MOST_PIXELS = 8 * 512 * 512, PART_SIDE = 256, MOST_TRIES = 256 };

static int below(uint64_t key, int position, int limit) {
    return (int)(dp_random(key, position) % (uint64_t)limit);
}

/* Returns whether to accept the spot, with the odds that the noise model gives it. */
static bool try_spot(const dp_sheet *sheet, uint64_t key, dp_spot *spot) {
    spot->y = sheet->place.top + below(key, 0, sheet->place.height);
    spot->x = sheet->place.left + below(key, 1, sheet->place.width);
    return dp_uniform(key, 2) < dp_noise_weight(sheet->noise, spot->y, spot->x);
}

dp_spot dp_pool_pick(const dp_pool *pool, uint64_t key) {
    dp_spot spot = {0};
    for (int i = 0; i < MOST_TRIES; i++) {
        spot.sample = &pool->samples[below(key, 2 * i, pool->count)];
        if (try_spot(&spot.sample->sheet, dp_random(key, 2 * i + 1), &spot))
            break;
    }
    return spot;
}

static dp_window pick_part(const dp_sheet *sheet, uint64_t key) {
    dp_spot spot = {0};
    for (int i = 0; i < MOST_TRIES; i++)
        if (try_spot(sheet, dp_random(key, i), &spot))
            break;
    int height = dp_min(sheet->place.height, PART_SIDE);
    int width = dp_min(sheet->place.width, PART_SIDE);
    return (dp_window){dp_clamp(spot.y - height / 2, 0, sheet->place.height - height),
                       dp_clamp(spot.x - width / 2, 0, sheet->place.width - width), height, width};
}

static dp_status add_sample(dp_pool *pool, const dp_sheet *sheet, dp_window part, dp_error *error) {
    size_t values = (size_t)part.height * part.width * sheet->channels;
    float *noisy = dp_alloc(2 * values, sizeof *noisy);
    if (!noisy)
        return dp_fail_memory(error);
    dp_sheet_gather(sheet, part, noisy);
    dp_sample *sample = &pool->samples[pool->count++];
    *sample = (dp_sample){*sheet, noisy, noisy + values};
    sample->sheet.place = part;
    dp_sheet_point_at(&sample->sheet, noisy);
    return DP_OK;
}

dp_status dp_pool_fill(dp_pool *pool, dp_slices *slices, dp_error *error) {
    const dp_scan *scan = slices->scan;
    int room = MOST_PIXELS / (scan->height * scan->width); /* for whole slices */
    bool whole = room >= dp_min(scan->slices, 8);
    int count = dp_min(whole ? dp_min(scan->slices, room) : DP_MAX_KEPT, DP_MAX_KEPT);
    for (int i = 0; i < count; i++) {
        int index = (2 * i + 1) * scan->slices / (2 * count);
        if (i == count - 1 && pool->count == 0)
            index = slices->reference; /* the one slice known to have noise */
        dp_sheet sheet;
        dp_status status = dp_slices_sheet(slices, index, true, &sheet, error);
        if (!status && sheet.sigma > 0) {
            uint64_t key = dp_random(slices->options->seed, i);
            status = add_sample(pool, &sheet, whole ? sheet.place : pick_part(&sheet, key), error);
        }
        if (status)
            return status;
    }
    return DP_OK;
}

void dp_pool_empty(dp_pool *pool) {
    while (pool->count > 0)
        dp_free(pool->samples[--pool->count].noisy);
}
