/* Finds the series among a TIFF file's pages, or a folder's numbered files. */
#include "pages.h"

#include <ctype.h>
#include <string.h>

static void close_tiff(dp_input *input) {
    dp_tiff *file = input->state;
    if (file->tiff)
        TIFFClose(file->tiff);
    *file = (dp_tiff){0};
}

/* An input keeps one file open. */
static dp_status use_file(dp_input *input, const char *path, dp_tiff **result, dp_error *error) {
    if (!input->state && !(input->state = dp_arena_alloc(&input->arena, 1, sizeof(dp_tiff))))
        return dp_fail_memory(error);
    dp_tiff *file = *result = input->state;
    if (file->path == path)
        return DP_OK;
    close_tiff(input);
    DP_TRY(dp_tiff_open(file, path, -1, "rm", error)); /* mapped, it would all count as memory */
    const char *description = dp_tiff_description(file->tiff);
    file->measured = dp_is_imagej(description) || dp_is_ome(description);
    return DP_OK;
}

static int depth(const dp_tiff_page *page) { return page->palette ? 8 : page->bits; }

static bool belongs(const dp_tiff_page *page, const dp_series *series) {
    const dp_series_info *info = &series->info;
    return page->claim.height == info->height && page->claim.width == info->width &&
           page->claim.samples == dp_source_samples(series) && page->claim.type == info->type &&
           depth(page) == info->bits;
}

static dp_status start_series(dp_input *input, const dp_tiff *file, const dp_tiff_page *page,
                              dp_series **series, dp_error *error) {
    DP_TRY(dp_add_series(input, &page->claim, series, error));
    uint16_t orientation = 0;
    TIFFGetField(file->tiff, TIFFTAG_ORIENTATION, &orientation);
    (*series)->path = file->path;
    (*series)->orientation = orientation;
    (*series)->inverted = page->photometric == PHOTOMETRIC_MINISWHITE;
    (*series)->info.bits = depth(page);
    dp_tiff_find_spacing(file->tiff, (*series)->info.geometry.spacing);
    return DP_OK;
}

dp_status dp_tiff_select(const dp_series *series, int plane, dp_tiff **file, dp_tiff_page *page,
                         dp_error *error) {
    DP_TRY(use_file(series->input, dp_plane_path(series, plane), file, error));
    const dp_tiff_stack *stack = series->state;
    if (stack) {
        const uint64_t *offset = stack->offsets.items[stack->raw ? 0 : plane];
        if (TIFFCurrentDirOffset((*file)->tiff) != *offset &&
            !TIFFSetSubDirectory((*file)->tiff, *offset))
            return dp_fail_damaged(error, (*file)->problem);
    }
    DP_TRY(dp_tiff_describe(*file, page, error));
    if (belongs(page, series))
        return DP_OK;
    return dp_fail(error, DP_ERROR_DATA,
                   "its size or type differs from the first slice's; move it out of the folder");
}

static dp_status read_tiff(const dp_series *series, int plane, void *samples, dp_error *error) {
    dp_tiff *file;
    dp_tiff_page page;
    DP_TRY(dp_tiff_select(series, plane, &file, &page, error));
    const dp_tiff_stack *stack = series->state;
    if (!stack && !TIFFLastDirectory(file->tiff))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "it is a stack, not a slice of its folder; name the folder's files instead");
    if (!stack || !stack->raw)
        return dp_tiff_read_page(file, &page, samples, error);
    size_t bytes = dp_source_bytes(series), size = dp_type_size(series->info.type);
    DP_TRY(dp_read_at(series->input->file, stack->raw + plane * (int64_t)bytes, samples, bytes,
                      error));
    if (TIFFIsByteSwapped(file->tiff))
        dp_swap_bytes(samples, bytes / size, size);
    return DP_OK;
}

/* ---- A file ---- */

/* Each run of pages with one size and type is a series. */
static dp_status add_page(dp_input *input, dp_tiff *file, dp_error *error) {
    uint32_t kind = 0;
    TIFFGetField(file->tiff, TIFFTAG_SUBFILETYPE, &kind);
    int count = input->series.count;
    if (count && (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
        return input->skipped.count ? DP_OK
                                    : dp_skip(input, input->path, "its previews and masks", error);
    dp_tiff_page page;
    DP_TRY(dp_tiff_describe(file, &page, error));
    dp_series *series = count ? dp_series_at(input, count - 1) : NULL;
    if (!series || !belongs(&page, series)) {
        DP_TRY(start_series(input, file, &page, &series, error));
        if (!(series->state = dp_arena_alloc(&input->arena, 1, sizeof(dp_tiff_stack))))
            return dp_fail_memory(error);
    }
    dp_tiff_stack *stack = series->state;
    uint64_t *offset = dp_arena_alloc(&input->arena, 1, sizeof *offset);
    DP_TRY(dp_list_add(&stack->offsets, &input->arena, offset, error));
    *offset = TIFFCurrentDirOffset(file->tiff);
    return DP_OK;
}

static dp_status shape_series(dp_series *series, dp_error *error) {
    dp_tiff *file;
    dp_tiff_page page;
    DP_TRY(dp_tiff_select(series, 0, &file, &page, error));
    const char *description = dp_tiff_description(file->tiff);
    dp_tiff_axes axes = dp_tiff_find_axes(description, &page);
    dp_tiff_stack *stack = series->state;
    int64_t pages = stack->offsets.count;
    /* Past 4 GB, ImageJ writes one directory and then all the planes. A slice saved from a stack
     * may keep the stack's description, but then its file ends with that slice. */
    int64_t offset = (int64_t)(TIFFGetStrileOffset(file->tiff, 0) & INT64_MAX);
    bool plain = page.compression == COMPRESSION_NONE && page.bits % 8 == 0 && !page.planar &&
                 !page.palette && !TIFFIsTiled(file->tiff);
    if (plain && pages == 1 && axes.planes > 1 && !dp_is_ome(description) &&
        (uint64_t)offset > TIFFCurrentDirOffset(file->tiff) &&
        series->input->size - offset > (int64_t)dp_source_bytes(series) + 1)
        stack->raw = offset;
    if (stack->raw || axes.planes == (double)pages)
        return dp_set_stack(series, axes.rank, axes.sizes, axes.z, error);
    return dp_set_stack(series, 1, &pages, 0, error);
}

/* libtiff takes a missing link to the next page for the end of the list. */
static dp_status check_last_link(const dp_input *input, TIFF *tiff, dp_error *error) {
    size_t word = TIFFIsBigTIFF(tiff) ? 8 : 4, count_size = TIFFIsBigTIFF(tiff) ? 8 : 2;
    uint64_t offset = TIFFCurrentDirOffset(tiff), entries = 0, link;
    DP_TRY(dp_read_at(input->file, (int64_t)offset, &entries, count_size, error));
    if (TIFFIsByteSwapped(tiff))
        dp_swap_bytes(&entries, 1, count_size);
    offset += count_size + entries * (4 + 2 * word);
    return dp_read_at(input->file, (int64_t)offset, &link, word, error);
}

static dp_status open_tiff(dp_input *input, dp_error *error) {
    dp_tiff *file;
    DP_TRY(use_file(input, input->path, &file, error));
    DP_TRY(add_page(input, file, error));
    for (int pages = 1; !TIFFLastDirectory(file->tiff); pages++) {
        if (pages == DP_MAX_PLANES)
            return dp_fail(error, DP_ERROR_LIMIT, "it is over the limit of %d pages; split it",
                           pages);
        if (!TIFFReadDirectory(file->tiff))
            return dp_fail_damaged(error, "its list of pages breaks off");
        DP_TRY(add_page(input, file, error));
    }
    DP_TRY(check_last_link(input, file->tiff, error));
    for (int s = 0; s < input->series.count; s++)
        DP_TRY(shape_series(dp_series_at(input, s), error));
    return DP_OK;
}

/* ---- A folder ---- */

typedef struct numbered {
    dp_list paths;
    size_t counter; /* where in them the slice's number starts */
} numbered;

/* Where the one number starts in which two files' names differ; 0 if they differ otherwise. */
static size_t find_counter(const char *a, const char *b) {
    static const char digits[] = "0123456789";
    size_t start = 0;
    while (a[start] && a[start] == b[start])
        start++;
    while (start > 0 && isdigit((unsigned char)a[start - 1]))
        start--;
    size_t in_a = strspn(a + start, digits), in_b = strspn(b + start, digits);
    bool alike = in_a && in_b && strcasecmp(a + start + in_a, b + start + in_b) == 0;
    return alike && !strchr(a + start, '/') ? start : 0;
}

static dp_status join(dp_input *input, dp_list *sets, const char *path, dp_error *error) {
    for (int i = sets->count - 1; i >= 0; i--) {
        numbered *set = sets->items[i];
        size_t counter = find_counter(set->paths.items[0], path);
        if (counter && (!set->counter || counter == set->counter)) {
            set->counter = counter;
            return dp_list_add(&set->paths, &input->arena, (char *)path, error);
        }
    }
    numbered *set = dp_arena_alloc(&input->arena, 1, sizeof *set);
    DP_TRY(dp_list_add(sets, &input->arena, set, error));
    return dp_list_add(&set->paths, &input->arena, (char *)path, error);
}

static dp_status add_slices(dp_input *input, const dp_list *paths, dp_error *error) {
    dp_tiff *file;
    dp_tiff_page page;
    dp_series *series;
    DP_TRY(use_file(input, paths->items[0], &file, error));
    DP_TRY(dp_tiff_describe(file, &page, error));
    page.claim.slices = paths->count;
    DP_TRY(start_series(input, file, &page, &series, error));
    series->files = (const char **)paths->items;
    series->name = dp_arena_print(&input->arena, "%02d-series", series->info.number);
    return series->name ? DP_OK : dp_fail_memory(error);
}

/* The files come in natural order. */
static dp_status open_slices(dp_input *input, const char **files, int count, dp_error *error) {
    dp_list sets = {0};
    for (int i = 0; i < count; i++)
        DP_TRY(join(input, &sets, files[i], error));
    for (int i = 0; i < sets.count; i++) {
        const dp_list *paths = &((numbered *)sets.items[i])->paths;
        dp_status status =
            paths->count > 1 || count == 1
                ? add_slices(input, paths, error)
                : dp_skip(input, paths->items[0], "not one of a numbered set", error);
        DP_TRY(dp_blame(status, paths->items[0], error));
    }
    return DP_OK;
}

const dp_codec dp_tiff_codec = {.open = open_tiff,
                                .open_folder = open_slices,
                                .read = read_tiff,
                                .close = close_tiff,
                                .check = dp_tiff_check,
                                .begin = dp_tiff_begin,
                                .write = dp_tiff_write,
                                .release = dp_tiff_release};
