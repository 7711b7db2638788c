/* Sorts a folder's files by format, and hands the best format its own. */
#include "format.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

typedef struct found_file {
    const char *path;
    const dp_format *format;
} found_file;

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static dp_status add_file(dp_input *input, const char *path, dp_list *files, dp_error *error) {
    uint8_t head[DP_HEAD_SIZE];
    FILE *file;
    int64_t size;
    DP_TRY(dp_open_file(path, &file, &size, head, sizeof head, error));
    fclose(file);
    if (files->count == DP_MAX_PLANES)
        return dp_fail(error, DP_ERROR_LIMIT,
                       "its folder is over the limit of %d files; name a smaller one",
                       DP_MAX_PLANES);
    found_file *found = dp_arena_alloc(&input->arena, 1, sizeof *found);
    DP_TRY(dp_list_add(files, &input->arena, found, error));
    found->path = dp_arena_print(&input->arena, "%s", path);
    found->format = dp_format_of_content(head);
    return found->path ? DP_OK : dp_fail_memory(error);
}

static dp_status visit(dp_input *input, FTS *tree, FTSENT *entry, dp_list *files, dp_error *error) {
    /* Hidden entries are partial outputs, and what desktops leave behind. */
    if (entry->fts_level > 0 && entry->fts_name[0] == '.') {
        fts_set(tree, entry, FTS_SKIP);
        return DP_OK;
    }
    switch (entry->fts_info) {
    case FTS_D:
    case FTS_DP:
    case FTS_DC:
        return DP_OK;
    case FTS_F:
        return add_file(input, entry->fts_path, files, error);
    case FTS_DEFAULT:
    case FTS_SLNONE:
        return dp_skip(input, entry->fts_path, "not a regular file", error);
    default:
        errno = entry->fts_errno;
        return dp_fail_system(error, "read it");
    }
}

static dp_status list_files(dp_input *input, dp_list *files, dp_error *error) {
    char *paths[] = {(char *)input->path, NULL};
    FTS *tree = fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!tree)
        return dp_blame(dp_fail_system(error, "read it"), input->path, error);
    dp_status status = DP_OK;
    for (FTSENT *entry; status == DP_OK && (entry = fts_read(tree));)
        status = dp_blame(visit(input, tree, entry, files, error), entry->fts_path, error);
    fts_close(tree);
    return status;
}

/* A file that is named as a slice and is not one was cut short: to skip it would leave a gap. */
static dp_status skip_other(dp_input *input, const found_file *file, dp_error *error) {
    if (!file->format && dp_format_of_name(file->path) == input->format)
        return dp_blame(dp_fail_damaged(error, "it does not start as its format does"), file->path,
                        error);
    char reason[32];
    snprintf(reason, sizeof reason, "not a %s file", input->format->name);
    return dp_skip(input, file->path, reason, error);
}

static dp_status try_format(dp_input *input, const dp_format *format, const dp_list *files,
                            dp_error *error) {
    const char **own = dp_arena_alloc(&input->arena, files->count, sizeof *own);
    if (!own)
        return dp_fail_memory(error);
    int count = 0;
    for (int i = 0; i < files->count; i++) {
        const found_file *file = files->items[i];
        if (file->format == format)
            own[count++] = file->path;
    }
    if (count == 0)
        return DP_OK;
    DP_TRY(dp_blame(dp_require_codec(format, error), own[0], error));
    if (input->state)
        input->format->codec->close(input);
    input->state = NULL;
    input->format = format;
    DP_TRY(format->codec->open_folder(input, own, count, error));
    for (int i = 0; i < files->count && input->series.count; i++) {
        const found_file *file = files->items[i];
        if (file->format != format)
            DP_TRY(skip_other(input, file, error));
    }
    return DP_OK;
}

dp_status dp_open_folder(dp_input *input, dp_error *error) {
    dp_list files = {0};
    DP_TRY(list_files(input, &files, error));
    for (int f = 0; f < dp_format_count && input->series.count == 0; f++)
        if (dp_formats[f].folders)
            DP_TRY(try_format(input, &dp_formats[f], &files, error));
    if (input->series.count)
        return DP_OK;
    const char *first = dp_input_skipped(input, 0);
    dp_set_error(error, DP_ERROR_UNSUPPORTED,
                 "the folder holds no DICOM images or numbered TIFF slices; name its files "
                 "instead%s%s%s",
                 first ? " (" : "", first ? first : "", first ? ")" : "");
    return dp_blame(DP_ERROR_UNSUPPORTED, input->path, error);
}
