/* NumPy arrays, with their axes in any order. */
#include "npy_header.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The array as it lies in the file, slowest axis first. */
typedef struct npy_layout {
    int rank;
    int64_t sizes[DP_MAX_AXES];
    int64_t plane_steps[DP_MAX_AXES];  /* how far an axis moves among the planes; or 0 */
    int64_t sample_steps[DP_MAX_AXES]; /* how far it moves within a plane; or 0 */
    bool scattered;                    /* a plane is not one piece of the file */
    bool permuted;                     /* a plane's axes are not Y, X, C */
} npy_layout;

typedef struct npy_file {
    dp_npy_header header;
    npy_layout layout;
    FILE *gathered; /* a scattered array's planes, each in one piece */
    void *spare;    /* a plane, for permuting */
} npy_file;

/* ---- Axes ---- */

static void default_axes(const dp_npy_header *header, char *axes) {
    int rank = header->rank;
    const int64_t *last = &header->shape[rank - 1];
    /* Beside two image-like sides, a last axis of up to 4 is no width. */
    bool channels = rank >= 3 && (*last == 3 || (*last <= 4 && last[-1] >= 16 && last[-2] >= 16));
    static const char all[] = "TTTTTZYXC";
    memcpy(axes, all + DP_MAX_AXES + channels - rank, rank);
}

static dp_status choose_axes(const dp_npy_header *header, const char *given, char *axes,
                             dp_error *error) {
    if (header->rank < 2)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "a %d-dimensional array is not an image; reshape it to height x width",
                       header->rank);
    if (!given) {
        default_axes(header, axes);
        return DP_OK;
    }
    bool valid = strlen(given) == (size_t)header->rank;
    for (int axis = 0; valid && axis < header->rank; axis++) {
        char letter = (char)toupper((unsigned char)given[axis]);
        valid = strchr("TZYXC", letter) && !strchr(axes, letter);
        axes[axis] = letter;
    }
    if (valid && strchr(axes, 'Y') && strchr(axes, 'X'))
        return DP_OK;
    return dp_fail(error, DP_ERROR_ARGUMENT,
                   "--axes %s does not fit its %d axes; give one letter for each: Y and X, and any "
                   "of Z, T and C",
                   given, header->rank);
}

static int64_t axis_size(const npy_layout *layout, const char *axes, char letter) {
    const char *found = strchr(axes, letter);
    return found ? layout->sizes[found - axes] : 1;
}

static void find_steps(npy_layout *layout, const char *axes, const dp_claim *claim) {
    int64_t planes = 1, samples = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        int64_t size = layout->sizes[axis];
        int64_t step = axes[axis] == 'Y'   ? claim->width * claim->samples
                       : axes[axis] == 'X' ? claim->samples
                                           : axes[axis] == 'C';
        layout->sample_steps[axis] = step;
        if (step) {
            layout->scattered |= size > 1 && planes > 1;
            layout->permuted |= size > 1 && step != samples;
            samples *= size;
        } else {
            layout->plane_steps[axis] = planes;
            planes *= size;
        }
    }
}

static dp_status add_series(dp_input *input, npy_file *file, dp_series **series, dp_error *error) {
    const dp_npy_header *header = &file->header;
    npy_layout *layout = &file->layout;
    char named[DP_MAX_AXES + 1] = {0}, axes[DP_MAX_AXES + 1] = {0};
    DP_TRY(choose_axes(header, input->axes, named, error));
    layout->rank = header->rank;
    for (int axis = 0; axis < header->rank; axis++) {
        int from = header->fortran ? header->rank - 1 - axis : axis;
        axes[axis] = named[from];
        layout->sizes[axis] = header->shape[from];
    }
    /* Channels that are not colour or 8-bit alpha are separate volumes. */
    int64_t channels = axis_size(layout, axes, 'C');
    if (channels != 1 && channels != 3 && (channels > 4 || header->type != DP_UINT8))
        *strchr(axes, 'C') = 'T';
    dp_claim claim = {1,
                      1,
                      axis_size(layout, axes, 'Y'),
                      axis_size(layout, axes, 'X'),
                      (int)axis_size(layout, axes, 'C'),
                      header->type};
    DP_TRY(dp_add_series(input, &claim, series, error));

    int64_t stack[DP_MAX_AXES];
    int rank = 0, z = -1;
    for (int axis = 0; axis < layout->rank; axis++) {
        z = axes[axis] == 'Z' ? rank : z;
        if (axes[axis] == 'Z' || axes[axis] == 'T')
            stack[rank++] = layout->sizes[axis];
    }
    DP_TRY(dp_set_stack(*series, rank, stack, z, error));
    find_steps(layout, axes, &claim);
    return DP_OK;
}

/* ---- Moving samples ---- */

/* Counts through the axes that `counted` marks (NULL: all), and returns the change in the sum of
 * index x step. */
static int64_t advance(const npy_layout *layout, int64_t *index, const int64_t *counted,
                       const int64_t *steps) {
    int64_t change = 0;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        if (counted && !counted[axis])
            continue;
        if (++index[axis] < layout->sizes[axis])
            return change + steps[axis];
        change -= (index[axis] - 1) * steps[axis];
        index[axis] = 0;
    }
    return change;
}

static void permute(const npy_layout *layout, const dp_series *series, char *filed, char *samples,
                    bool reading) {
    size_t size = dp_type_size(series->info.type), bytes = dp_source_bytes(series);
    int64_t index[DP_MAX_AXES] = {0}, at = 0;
    for (size_t i = 0; i < bytes; i += size) {
        char *sample = samples + at * size;
        memcpy(reading ? sample : filed + i, reading ? filed + i : sample, size);
        at += advance(layout, index, layout->sample_steps, layout->sample_steps);
    }
}

/* Passes once through a scattered array, with a small buffer for each plane of `gathered`, from
 * the array to the planes or back. */
static dp_status shuffle(const npy_layout *layout, const dp_series *series, FILE *array,
                         FILE *gathered, bool reading, dp_error *error) {
    enum { BUFFERS = 32 << 20 };
    size_t size = dp_type_size(series->info.type), bytes = dp_source_bytes(series);
    size_t planes = dp_plane_count(series), room = BUFFERS / planes / size * size;
    room = room < bytes ? room : bytes;
    char *buffers = malloc(planes * room);
    struct {
        size_t flushed, used;
    } *cursors = calloc(planes, sizeof *cursors);
    dp_status status = buffers && cursors ? DP_OK : dp_fail_memory(error);
    int64_t index[DP_MAX_AXES] = {0}, plane = 0;
    for (size_t i = 0; status == DP_OK && i < planes * bytes; i += size) {
        size_t *flushed = &cursors[plane].flushed, *used = &cursors[plane].used;
        size_t length = bytes - *flushed < room ? bytes - *flushed : room;
        int64_t offset = (int64_t)(plane * bytes + *flushed);
        char *buffer = buffers + plane * room;
        if (!reading && *used == 0)
            status = dp_read_at(gathered, offset, buffer, length, error);
        if (!reading)
            fwrite_unlocked(buffer + *used, 1, size, array);
        else if (fread_unlocked(buffer + *used, 1, size, array) != size)
            status = dp_fail_damaged(error, "it ends too soon");
        if ((*used += size) == length) {
            if (reading && status == DP_OK)
                status = dp_write_scratch(gathered, offset, buffer, length, error);
            *flushed += length;
            *used = 0;
        }
        plane += advance(layout, index, NULL, layout->plane_steps);
    }
    free(buffers);
    free(cursors);
    return status;
}

/* ---- Reading ---- */

static dp_status open_npy(dp_input *input, dp_error *error) {
    npy_file *file = input->state = dp_arena_alloc(&input->arena, 1, sizeof *file);
    if (!file)
        return dp_fail_memory(error);
    DP_TRY(dp_read_npy_header(input->file, &file->header, error));
    if (input->lists && file->header.rank == 1)
        file->header.shape[file->header.rank++] = 1;
    dp_series *series;
    DP_TRY(add_series(input, file, &series, error));
    int64_t expected = (int64_t)dp_source_bytes(series) * dp_plane_count(series);
    if (input->size - file->header.offset < expected)
        return dp_fail_truncated(error, input->size - file->header.offset, expected);
    if (file->layout.permuted &&
        !(file->spare = dp_arena_alloc(&input->arena, dp_source_bytes(series), 1)))
        return dp_fail_memory(error);
    if (!file->layout.scattered)
        return DP_OK;
    DP_TRY(dp_open_scratch(&file->gathered, error));
    fseeko(input->file, file->header.offset, SEEK_SET);
    return shuffle(&file->layout, series, input->file, file->gathered, true, error);
}

static dp_status read_npy(const dp_series *series, int plane, void *samples, dp_error *error) {
    const npy_file *file = series->input->state;
    size_t bytes = dp_source_bytes(series), size = dp_type_size(series->info.type);
    int64_t offset = (file->gathered ? 0 : file->header.offset) + plane * (int64_t)bytes;
    DP_TRY(dp_read_at(file->gathered ? file->gathered : series->input->file, offset,
                      file->spare ? file->spare : samples, bytes, error));
    if (file->spare)
        permute(&file->layout, series, file->spare, samples, true);
    if (file->header.swapped)
        dp_swap_bytes(samples, bytes / size, size);
    return DP_OK;
}

static void close_npy(dp_input *input) {
    const npy_file *file = input->state;
    if (file->gathered)
        fclose(file->gathered);
}

/* ---- Writing: an array keeps its layout, and other formats go in C order ---- */

static dp_status begin_npy(dp_sink *sink, int plane, dp_error *error) {
    (void)plane;
    const dp_series *series = sink->series;
    if (sink->native) {
        const npy_file *source = series->input->state;
        dp_write_npy_header(sink->file, &source->header);
        FILE *gathered = NULL;
        if (source->layout.scattered)
            DP_TRY(dp_open_scratch(&gathered, error));
        sink->state = gathered;
        return DP_OK;
    }
    dp_npy_header header = {.type = sink->type};
    for (int axis = 0; axis < series->rank; axis++)
        header.shape[header.rank++] = series->stack[axis];
    header.shape[header.rank++] = series->info.height;
    header.shape[header.rank++] = series->info.width;
    if (dp_sink_samples(sink) > 1)
        header.shape[header.rank++] = dp_sink_samples(sink);
    dp_write_npy_header(sink->file, &header);
    return DP_OK;
}

static dp_status write_npy(dp_sink *sink, int plane, void *samples, dp_error *error) {
    size_t bytes = dp_sink_bytes(sink), size = dp_type_size(sink->type);
    const npy_file *source = sink->native ? sink->series->input->state : NULL;
    if (source && source->header.swapped)
        dp_swap_bytes(samples, bytes / size, size);
    if (source && source->spare) {
        permute(&source->layout, sink->series, source->spare, samples, false);
        samples = source->spare;
    }
    if (sink->state)
        return dp_write_scratch(sink->state, plane * (int64_t)bytes, samples, bytes, error);
    fwrite(samples, 1, bytes, sink->file);
    return DP_OK;
}

static dp_status finish_npy(dp_sink *sink, dp_error *error) {
    if (!sink->state)
        return DP_OK;
    const npy_file *source = sink->series->input->state;
    return shuffle(&source->layout, sink->series, sink->file, sink->state, false, error);
}

static void release_npy(dp_sink *sink) {
    if (sink->state)
        fclose(sink->state);
}

const dp_codec dp_npy_codec = {.open = open_npy,
                               .read = read_npy,
                               .close = close_npy,
                               .begin = begin_npy,
                               .write = write_npy,
                               .finish = finish_npy,
                               .release = release_npy};
