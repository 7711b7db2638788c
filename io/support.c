#include "support.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct dp_block {
    struct dp_block *previous;
    max_align_t data[];
};

/* calloc, not dp_alloc: pages that a lying header asks for and never fills cost nothing. */
void *dp_arena_alloc(dp_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
    struct dp_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->previous = arena->last;
    arena->last = block;
    return block->data;
}

char *dp_arena_print(dp_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = dp_arena_alloc(arena, size, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void dp_arena_release(dp_arena *arena) {
    while (arena->last) {
        struct dp_block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}

dp_status dp_list_add(dp_list *list, dp_arena *arena, void *item, dp_error *error) {
    if (!item)
        return dp_fail_memory(error);
    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 8;
        void **items = dp_arena_alloc(arena, capacity, sizeof *items);
        if (!items)
            return dp_fail_memory(error);
        if (list->count)
            memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
    return DP_OK;
}

void dp_prefix_error(dp_error *error, const char *path) {
    enum { LONGEST = 240 }; /* leaves room for the cause */
    if (!error || !path)
        return;
    dp_error cause = *error;
    size_t length = strlen(path);
    bool cut = length > LONGEST;
    dp_set_error(error, cause.status, "%s%s: %s", cut ? "..." : "",
                 cut ? path + length - LONGEST : path, cause.message);
}

void dp_set_system_error(dp_error *error, const char *action) {
    int cause = errno ? errno : EIO;
    bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    dp_set_error(error, DP_ERROR_IO, "cannot %s: %s; %s", action, strerror(cause),
                 full ? "free some space or use another disk" : "check the path and permissions");
}

void dp_set_truncated(dp_error *error, int64_t found, int64_t expected) {
    dp_set_error(error, DP_ERROR_DATA,
                 "pixel data ends after %" PRId64 " of %" PRId64
                 " bytes; the file is truncated, copy it again",
                 found < 0 ? 0 : found, expected);
}

dp_status dp_open_scratch(FILE **file, dp_error *error) {
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/deepprior-XXXXXX", folder && *folder ? folder : P_tmpdir);
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return dp_fail_system(error, "create a scratch file in $TMPDIR");
    unlink(path);
    *file = fdopen(descriptor, "w+b");
    if (*file)
        return DP_OK;
    close(descriptor);
    return dp_fail_memory(error);
}

dp_status dp_write_scratch(FILE *file, int64_t offset, const void *bytes, size_t size,
                           dp_error *error) {
    if (fseeko(file, offset, SEEK_SET) != 0 || fwrite(bytes, 1, size, file) != size ||
        fflush(file) != 0)
        return dp_fail_system(error, "write a scratch file in $TMPDIR");
    return DP_OK;
}

dp_status dp_read_at(FILE *file, int64_t offset, void *bytes, size_t size, dp_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(fileno(file), (char *)bytes + done, size - done, offset + (off_t)done);
        if (count == 0)
            return dp_fail_damaged(error, "it ends too soon");
        if (count > 0)
            done += count;
        else if (errno != EINTR)
            return dp_fail_system(error, "read it");
    }
    return DP_OK;
}

dp_status dp_open_file(const char *path, FILE **file, int64_t *size, uint8_t *head,
                       size_t head_size, dp_error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return dp_fail_system(error, "read it");
    if (!S_ISREG(status.st_mode))
        return dp_fail(error, DP_ERROR_UNSUPPORTED, "not a regular file; save it to one first");
    *file = fopen(path, "rb");
    if (!*file)
        return dp_fail_system(error, "read it");
    *size = status.st_size;
    size_t count = fread(head, 1, head_size, *file);
    memset(head + count, 0, head_size - count);
    rewind(*file);
    return DP_OK;
}

const char *dp_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool dp_ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), size = strlen(ending);
    return length >= size && strcasecmp(text + length - size, ending) == 0;
}
