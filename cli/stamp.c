#include "stamp.h"

#include "fingerprint.h"
#include "inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define STAMP_FOLDER "%s/.deepprior"

enum { HEX_SIZE = 17 };

void find_stamp(stamp *mark, const settings *call, const char *input_path, const char *name) {
    mark->folder = call->output;
    snprintf(mark->path, sizeof mark->path, STAMP_FOLDER "/%s", call->output, name);
    int used = snprintf(mark->origin, sizeof mark->origin, "%" PRIx64 " ", fingerprint(input_path));
    describe_recipe(call, mark->origin + used, sizeof mark->origin - used);

    char *text = NULL;
    size_t size;
    bool readable = call->resume && !read_file(mark->path, &text, &size, NULL);
    mark->found = readable ? cJSON_Parse(text) : NULL;
    free(text);
}

static const char *text_of(const stamp *mark, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(mark->found, key));
    return text ? text : "";
}

static void fingerprint_result(const stamp *mark, const char *name, char *hex) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", mark->folder, name);
    snprintf(hex, HEX_SIZE, "%" PRIx64, fingerprint(path));
}

cJSON *finished_record(const stamp *mark) {
    if (strcmp(text_of(mark, "origin"), mark->origin) != 0 || was_unfinished(mark))
        return NULL;
    char hex[HEX_SIZE];
    fingerprint_result(mark, text_of(mark, "name"), hex);
    bool intact = !strcmp(text_of(mark, "result"), hex);
    return intact ? cJSON_Duplicate(cJSON_GetObjectItem(mark->found, "record"), true) : NULL;
}

bool was_unfinished(const stamp *mark) { return mark->found && !*text_of(mark, "result"); }

dp_status write_stamp(const stamp *mark, const char *name, cJSON *record, dp_error *error) {
    cJSON *content = cJSON_CreateObject();
    cJSON_AddStringToObject(content, "origin", mark->origin);
    cJSON_AddStringToObject(content, "name", name);
    if (record) {
        char hex[HEX_SIZE];
        fingerprint_result(mark, name, hex);
        cJSON_AddStringToObject(content, "result", hex);
        cJSON_AddItemReferenceToObject(content, "record", record);
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, STAMP_FOLDER, mark->folder);
    mkdir(folder, 0777); /* a failure shows in the write */
    dp_status status = write_record(mark->path, &(dp_overwrite){.force = true}, content, error);
    cJSON_Delete(content);
    return status;
}
