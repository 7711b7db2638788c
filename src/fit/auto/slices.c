#include "fit/auto/slices.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "fit/auto/unclip.h"
#include "image/shape.h"

#include <math.h>

enum { BLOCK = 8, SHIFT = 3 };

/* Neighbours help only if their noise is their own, they are this close (in mm), and they show
 * much the same structure. */
static const double MOST_CORRELATION = 0.15, FARTHEST = 2.1, MOST_UNLIKE = 0.4;

static dp_status read_into(const dp_slices *slices, int index, dp_held_slice *held,
                           dp_error *error) {
    const dp_scan *scan = slices->scan;
    dp_noise_destroy(held->owned);
    *held =
        (dp_held_slice){.image = {scan->height, scan->width, scan->channels, held->image.pixels}};
    if (!held->image.pixels)
        held->image.pixels =
            dp_alloc((size_t)scan->height * scan->width * scan->channels, sizeof(float));
    if (!held->image.pixels)
        return dp_fail_memory(error);
    return scan->read(scan->context, index, held->image.pixels, error);
}

static bool varies(const dp_image *image) {
    float first = NAN;
    for (size_t i = 0; i < dp_image_values(image); i++) {
        first = isnan(first) ? image->pixels[i] : first;
        if (islessgreater(image->pixels[i], first))
            return true;
    }
    return false;
}

static dp_status find_noise(const dp_slices *slices, const dp_image *image, dp_noise **noise,
                            dp_error *error) {
    if (slices->options->sigma > 0 && varies(image))
        return dp_noise_white(image, slices->options->sigma, noise, error);
    if (slices->noise && slices->options->sigma == 0)
        return dp_noise_follow(slices->noise, image, noise, error);
    return dp_noise_estimate(image, slices->options->compute.threads, noise, error);
}

static dp_status hold(dp_slices *slices, int index, dp_held_slice **found, dp_error *error) {
    dp_held_slice *held = *found = &slices->held[index % (2 * slices->gap + 1)];
    if (held->noise && held->index == index)
        return DP_OK;
    dp_status status = read_into(slices, index, held, error);
    if (!status && index != slices->reference)
        status = find_noise(slices, &held->image, &held->owned, error);
    if (status)
        return status;
    held->index = index;
    held->noise = held->owned ? held->owned : slices->noise;
    return dp_unclip(&held->image, held->noise, error);
}

static float typical_value(const dp_image *image, const dp_noise *noise) {
    int stride = 1 + dp_min(image->height, image->width) / 128;
    double sum = 0, total = 0;
    for (int y = 0; y < image->height; y += stride)
        for (int x = 0; x < image->width; x += stride) {
            float value = image->pixels[((size_t)y * image->width + x) * image->channels +
                                        image->channels / 2];
            double weight = isnan(value) ? 0 : dp_noise_weight(noise, y, x);
            sum += weight > 0 ? weight * value : 0;
            total += weight;
        }
    return total > 0 ? (float)(sum / total) : 0;
}

dp_status dp_slices_open(dp_slices *slices, const dp_scan *scan, const dp_options *options,
                         dp_error *error) {
    *slices = (dp_slices){.scan = scan, .options = options};
    dp_held_slice *held = slices->held;
    /* From the middle outwards, as the ends of a scan are often empty. */
    int tries = dp_min(scan->slices, DP_MAX_KEPT);
    for (int i = 0; i < tries; i++) {
        int place = tries / 2 + (i % 2 ? -(i + 1) / 2 : i / 2);
        slices->reference = (2 * place + 1) * scan->slices / (2 * tries);
        dp_noise *noise = NULL;
        dp_status status = read_into(slices, slices->reference, held, error);
        if (!status)
            status = find_noise(slices, &held->image, &noise, error);
        if (status)
            return status;
        slices->sigma = dp_noise_summarize(noise).sigma;
        if (slices->sigma > 0) {
            slices->noise = noise;
            slices->centre = typical_value(&held->image, noise);
            break;
        }
        dp_noise_destroy(noise);
    }
    return DP_OK;
}

void dp_slices_close(dp_slices *slices) {
    for (int i = 0; i < DP_COUNT(slices->held); i++) {
        dp_noise_destroy(slices->held[i].owned);
        dp_free(slices->held[i].image.pixels);
    }
    for (int i = 0; i < slices->kept_count; i++)
        dp_noise_destroy(slices->kept[i]);
    dp_noise_destroy(slices->noise);
}

static bool close_and_even(const dp_scan *scan, int gap) {
    double least = INFINITY, most = 0;
    for (int i = 1; scan->positions && i < scan->slices; i++) {
        double spacing = fabs(scan->positions[i] - scan->positions[i - 1]);
        least = fmin(least, spacing);
        most = fmax(most, spacing);
    }
    return most * gap <= FARTHEST && most <= 1.25 * least;
}

/* Whether two blocks differ by clearly more than their noise. */
static bool differ(const float *a, const float *b, int width, const float *levels) {
    float found = 0, expected = 0;
    for (int i = 0; i < BLOCK * BLOCK; i++) {
        int at = i / BLOCK * width + i % BLOCK;
        found += (a[at] - b[at]) * (a[at] - b[at]);
        expected += 2 * levels[i] * levels[i];
    }
    return found > 2 * expected;
}

/* The yardstick is how much the slice differs from itself, moved by a few pixels. */
static bool look_alike(const dp_noise *noise, const dp_image *slice, const dp_image *other) {
    int width = slice->width;
    double across = 0, within = 0, total = 0;
    for (int y = 0; y + BLOCK + SHIFT <= slice->height; y += BLOCK)
        for (int x = 0; x + BLOCK + SHIFT <= width; x += BLOCK) {
            float levels[BLOCK * BLOCK];
            dp_noise_levels(noise, (dp_window){y, x, BLOCK, BLOCK}, NULL, levels);
            double weight = dp_noise_weight(noise, y + BLOCK / 2, x + BLOCK / 2);
            size_t at = (size_t)y * width + x;
            const float *block = slice->pixels + at;
            across += weight * differ(block, other->pixels + at, width, levels);
            within += weight * differ(block, block + (size_t)SHIFT * (width + 1), width, levels);
            total += weight;
        }
    return across < MOST_UNLIKE * within + 0.01 * total;
}

dp_status dp_slices_stack(dp_slices *slices, dp_error *error) {
    const dp_scan *scan = slices->scan;
    dp_held_slice *middle = &slices->held[0], *other = &slices->held[1];
    for (int gap = 1; gap <= DP_MAX_GAP && 3 * gap <= scan->slices && scan->channels == 1; gap++) {
        if (!close_and_even(scan, gap))
            break;
        int index = slices->reference + (slices->reference >= gap ? -gap : gap);
        double correlation = 1;
        dp_status status = read_into(slices, index, other, error);
        if (!status)
            status = dp_noise_slice_correlation(slices->noise, &middle->image, &other->image,
                                                &correlation, error);
        if (status)
            return status;
        if (correlation <= MOST_CORRELATION) {
            slices->stacked = look_alike(slices->noise, &middle->image, &other->image);
            slices->gap = slices->stacked ? gap : 0;
            break;
        }
    }
    return DP_OK;
}

dp_status dp_slices_sheet(dp_slices *slices, int index, bool keep, dp_sheet *sheet,
                          dp_error *error) {
    const dp_scan *scan = slices->scan;
    dp_held_slice *held;
    dp_status status = hold(slices, index, &held, error);
    if (status)
        return status;
    if (keep && held->owned) {
        slices->kept[slices->kept_count++] = held->owned;
        held->owned = NULL;
    }
    *sheet = (dp_sheet){.place = {0, 0, scan->height, scan->width},
                        .channels = scan->channels,
                        .noise = held->noise,
                        .sigma = dp_noise_summarize(held->noise).sigma,
                        .centre = slices->centre,
                        .scale = slices->sigma};
    dp_sheet_point_at(sheet, held->image.pixels);

    sheet->stacked = slices->stacked;
    for (int side = -1; sheet->stacked && side <= 1 && !status; side += 2) {
        int neighbour = index + side * slices->gap;
        bool present = neighbour != index && neighbour >= 0 && neighbour < scan->slices;
        if (present)
            status = hold(slices, neighbour, &held, error);
        sheet->planes[sheet->channels++] = present ? held->image.pixels : NULL;
    }
    return status;
}
