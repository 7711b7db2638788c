#include "image/padding.h"

#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

/* Clipped noise is constant on half of a background's pixels, but never on a block this wide. */
enum { SEED_SIDE = 5 };
enum { MEASURED, MISSING, VISITED };

/* Faint noise on integers also leaves large regions of one value, but they are full of holes. */
static const double MOST_RIM_SHARE = 0.3;

typedef struct search {
    const dp_image *image;
    uint8_t *marks;
    int *queue;
} search;

static bool same_pixel(const dp_image *image, int a, int b) {
    const float *first = image->pixels + (size_t)a * image->channels;
    const float *second = image->pixels + (size_t)b * image->channels;
    return first[0] == second[0] &&
           (image->channels == 1 || (first[1] == second[1] && first[2] == second[2]));
}

static bool block_is_constant(const dp_image *image, int corner) {
    for (int y = 0; y < SEED_SIDE; y++)
        for (int x = 0; x < SEED_SIDE; x++)
            if (!same_pixel(image, corner, corner + y * image->width + x))
                return false;
    return true;
}

/* Marks the connected region of the seed's value, as missing if it is solid. */
static void flood(const search *s, int seed) {
    int width = s->image->width, pixels = s->image->height * width;
    int count = 1, rim = 0;
    s->queue[0] = seed;
    s->marks[seed] = VISITED;
    for (int next = 0; next < count; next++) {
        int here = s->queue[next], x = here % width;
        int around[] = {here - width, here + width, x > 0 ? here - 1 : -1,
                        x + 1 < width ? here + 1 : -1};
        bool on_rim = false;
        for (int i = 0; i < 4; i++) {
            int there = around[i];
            if (there < 0 || there >= pixels)
                continue;
            if (!same_pixel(s->image, seed, there)) {
                on_rim = true;
            } else if (s->marks[there] == MEASURED) {
                s->marks[there] = VISITED;
                s->queue[count++] = there;
            }
        }
        rim += on_rim;
    }
    if (count < pixels && rim <= MOST_RIM_SHARE * count)
        for (int i = 0; i < count; i++)
            s->marks[s->queue[i]] = MISSING;
}

static dp_status flood_from_border(search *s, dp_error *error) {
    const dp_image *image = s->image;
    int last_row = image->height - SEED_SIDE, last_column = image->width - SEED_SIDE;
    for (int y = 0; y <= last_row; y++) {
        int stride = y == 0 || y == last_row || last_column < 1 ? 1 : last_column;
        for (int x = 0; x <= last_column; x += stride) {
            int corner = y * image->width + x;
            if (s->marks[corner] != MEASURED || !block_is_constant(image, corner))
                continue;
            if (!s->queue)
                s->queue = dp_alloc((size_t)image->height * image->width, sizeof *s->queue);
            if (!s->queue)
                return dp_fail_memory(error);
            flood(s, corner);
        }
    }
    return DP_OK;
}

dp_status dp_find_missing(const dp_image *image, uint8_t *missing, dp_error *error) {
    size_t pixels = (size_t)image->height * image->width;
    memset(missing, MEASURED, pixels);
    search s = {.image = image, .marks = missing};
    dp_status status = flood_from_border(&s, error);
    dp_free(s.queue);

    int last = image->channels - 1;
    for (size_t i = 0; i < pixels; i++) {
        const float *pixel = image->pixels + i * image->channels;
        missing[i] = missing[i] == MISSING || !isfinite(pixel[0]) || !isfinite(pixel[last / 2]) ||
                     !isfinite(pixel[last]);
    }
    return status;
}
