/* What --resume goes by. Each result of a batch has a stamp in a hidden folder beside it, which
 * says from what input and options it was made, and whether it was finished. One file a result
 * lets shards share the folder. */
#pragma once

#include "outputs.h"

typedef struct stamp {
    char path[PATH_MAX];
    char origin[1024]; /* the input's fingerprint and the recipe */
    const char *folder;
    cJSON *found; /* what an earlier run left, or NULL */
} stamp;

/* Release `found` with cJSON_Delete. */
void find_stamp(stamp *mark, const settings *call, const char *input_path, const char *name);

/* The record of the earlier run, if it finished from the same origin and its result is intact. */
cJSON *finished_record(const stamp *mark);

/* Whether the earlier run was cut short, so that what it left may be replaced. */
bool was_unfinished(const stamp *mark);

/* `name` is the result's. Without a `record`, the stamp says that it is unfinished. */
dp_status write_stamp(const stamp *mark, const char *name, cJSON *record, dp_error *error);
