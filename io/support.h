/* Memory, messages and file access that all formats share. */
#pragma once

#include <deepprior.h>
#include <stdio.h>

/* Returns a failure to the caller. */
#define DP_TRY(call)                                                                               \
    do {                                                                                           \
        dp_status tried = (call);                                                                  \
        if (tried != DP_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

/* Memory that is released all at once. Starts zeroed. */
typedef struct dp_arena {
    struct dp_block *last;
} dp_arena;

/* Zeroed; NULL on failure or overflow. */
void *dp_arena_alloc(dp_arena *arena, size_t count, size_t size);
__attribute__((format(printf, 2, 3))) char *dp_arena_print(dp_arena *arena, const char *format,
                                                           ...);
void dp_arena_release(dp_arena *arena);

typedef struct dp_list {
    void **items;
    int count, capacity;
} dp_list;

/* A NULL `item` counts as a failed allocation. */
dp_status dp_list_add(dp_list *list, dp_arena *arena, void *item, dp_error *error);

/* Puts `path` before the message of a failure. Returns `status`. */
void dp_prefix_error(dp_error *error, const char *path);
static inline dp_status dp_blame(dp_status status, const char *path, dp_error *error) {
    if (status != DP_OK)
        dp_prefix_error(error, path);
    return status;
}

/* "cannot <action>", with errno's cause and a remedy. */
void dp_set_system_error(dp_error *error, const char *action);
#define dp_fail_system(error, action) (dp_set_system_error(error, action), DP_ERROR_IO)

void dp_set_truncated(dp_error *error, int64_t found, int64_t expected);
#define dp_fail_truncated(error, found, expected)                                                  \
    (dp_set_truncated(error, found, expected), DP_ERROR_DATA)

#define dp_fail_damaged(error, detail)                                                             \
    dp_fail(error, DP_ERROR_DATA, "the file is damaged or truncated (%s); copy it again", detail)

#define dp_fail_changed(error)                                                                     \
    dp_fail(error, DP_ERROR_DATA, "it changed while being read; run again once it is complete")

/* A nameless file in $TMPDIR. */
dp_status dp_open_scratch(FILE **file, dp_error *error);
dp_status dp_write_scratch(FILE *file, int64_t offset, const void *bytes, size_t size,
                           dp_error *error);

/* All of `size` bytes, past the stream's buffer. */
dp_status dp_read_at(FILE *file, int64_t offset, void *bytes, size_t size, dp_error *error);

/* Opens a regular file and reads its first `head_size` bytes, zero past its end. */
dp_status dp_open_file(const char *path, FILE **file, int64_t *size, uint8_t *head,
                       size_t head_size, dp_error *error);

const char *dp_base_name(const char *path);
bool dp_ends_with(const char *text, const char *ending); /* in either case */
