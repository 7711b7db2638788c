#include "sweep_folder.h"

#include "inputs.h"

#include "base/error.h"
#include "report/study.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT = 1 };

/* Names sort by image, code and seed, and last by the steps allowed. */
#define RUN_NAME "%06d_%04d_%06d_%08d.json"
#define RUN_PATTERN "??????_????_??????_????????.json"

static const dp_overwrite REPLACE = {.force = true};

typedef struct path {
    char text[PATH_MAX];
} path;

static path inside(const char *folder, const char *name) {
    path joined;
    if (snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name) >= PATH_MAX)
        *joined.text = 0; /* which no call accepts */
    return joined;
}

static cJSON *load_json(const char *name) {
    char *text = NULL;
    size_t size;
    cJSON *parsed = read_file(name, &text, &size, NULL) ? NULL : cJSON_Parse(text);
    free(text);
    return parsed;
}

/* Waits for other shards. Closing the descriptor ends the lock. */
static dp_status lock_folder(const char *folder, int *lock, dp_error *error) {
    *lock = open(inside(folder, ".lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*lock < 0)
        return dp_fail(error, DP_ERROR_IO, "%s: cannot write there: %s", folder, strerror(errno));
    flock(*lock, LOCK_EX);
    return DP_OK;
}

static dp_status check_same(const char *folder, const cJSON *stored, const cJSON *study,
                            dp_error *error) {
    if (dp_number_in(stored, "format") != FORMAT)
        return dp_fail(error, DP_ERROR_DATA,
                       "%s/sweep.json is damaged or from a newer deepprior; use another folder",
                       folder);
    const cJSON *theirs = cJSON_GetObjectItem(stored, "settings"), *ours;
    cJSON_ArrayForEach(ours, cJSON_GetObjectItem(study, "settings")) {
        if (!cJSON_Compare(ours, cJSON_GetObjectItem(theirs, ours->string), true))
            return dp_fail(error, DP_ERROR_DATA,
                           "%s was made with another --%s; repeat the settings in its sweep.json, "
                           "or use another folder",
                           folder, ours->string);
    }
    if (!cJSON_Compare(cJSON_GetObjectItem(stored, "images"), cJSON_GetObjectItem(study, "images"),
                       true))
        return dp_fail(error, DP_ERROR_DATA,
                       "%s was made from other images; give those in its sweep.json, in that "
                       "order, or use another folder",
                       folder);
    return DP_OK;
}

static bool exists(const char *folder, const char *name) {
    return access(inside(folder, name).text, F_OK) == 0;
}

dp_status open_sweep_folder(const char *folder, cJSON *study, dp_error *error) {
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return dp_fail(error, DP_ERROR_IO, "%s: cannot make the folder: %s", folder,
                       strerror(errno));
    /* A shard that has made any of these wrote sweep.json first, so that is looked for last. */
    if ((exists(folder, "results.csv") || exists(folder, "report.html") ||
         exists(folder, "runs")) &&
        !exists(folder, "sweep.json"))
        return dp_fail(error, DP_ERROR_IO,
                       "%s holds results that are not from a sweep; use another folder", folder);
    int lock;
    dp_status status = lock_folder(folder, &lock, error);
    if (status)
        return status;
    cJSON_AddNumberToObject(study, "format", FORMAT);
    if (exists(folder, "sweep.json")) {
        cJSON *stored = load_json(inside(folder, "sweep.json").text);
        status = check_same(folder, stored, study, error);
        cJSON_Delete(stored);
    } else {
        status = write_record(inside(folder, "sweep.json").text, &REPLACE, study, error);
    }
    if (!status && mkdir(inside(folder, "runs").text, 0777) != 0 && errno != EEXIST)
        status = dp_fail(error, DP_ERROR_IO, "%s/runs: %s", folder, strerror(errno));
    close(lock);
    return status;
}

static path trial_path(const char *folder, const dp_trial *trial) {
    char name[NAME_MAX];
    snprintf(name, sizeof name, "runs/" RUN_NAME, trial->image, trial->init, trial->seed,
             trial->limit);
    return inside(folder, name);
}

cJSON *load_trial(const char *folder, const dp_trial *trial) {
    return load_json(trial_path(folder, trial).text);
}

dp_status save_trial(const char *folder, const dp_trial *trial, const cJSON *record,
                     dp_error *error) {
    return write_record(trial_path(folder, trial).text, &REPLACE, record, error);
}

static int is_run(const struct dirent *entry) {
    return fnmatch(RUN_PATTERN, entry->d_name, 0) == 0;
}

static bool is_rerun_as(const char *name, const char *next) {
    return strncmp(name, next, strrchr(name, '_') - name) == 0;
}

/* The pictures of the paper's codes are kept, and of the image's best and worst run so far. */
static void keep_pictures(cJSON *run, cJSON *extremes[2]) {
    cJSON *candidates[] = {extremes[0], extremes[1], run};
    for (int i = 0; i < 2; i++) {
        double lead = dp_number_in(run, "best_psnr") - dp_number_in(extremes[i], "best_psnr");
        if (!extremes[i] || (i ? lead < 0 : lead > 0))
            extremes[i] = run;
    }
    for (int i = 0; i < 3; i++)
        if (candidates[i] && candidates[i] != extremes[0] && candidates[i] != extremes[1] &&
            !dp_is_featured((int)dp_number_in(candidates[i], "init")))
            cJSON_DeleteItemFromObject(candidates[i], "views");
}

/* A damaged record is left out; the next call runs that trial again. */
static void add_runs(const char *folder, cJSON *study) {
    path runs_folder = inside(folder, "runs");
    struct dirent **entries = NULL;
    int count = scandir(runs_folder.text, &entries, is_run, alphasort);
    int images = cJSON_GetArraySize(cJSON_GetObjectItem(study, "images"));
    cJSON *runs = cJSON_AddArrayToObject(study, "runs"), *extremes[2] = {0};
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        bool superseded = i + 1 < count && is_rerun_as(name, entries[i + 1]->d_name);
        cJSON *run = superseded ? NULL : load_json(inside(runs_folder.text, name).text);
        free(entries[i]);
        double image = dp_number_in(run, "image");
        if (!(image >= 0 && image < images) || !cJSON_AddItemToArray(runs, run)) {
            cJSON_Delete(run);
            continue;
        }
        dp_thin_curves(run);
        if (image != dp_number_in(extremes[0], "image"))
            extremes[0] = extremes[1] = NULL;
        if (cJSON_HasObjectItem(run, "views"))
            keep_pictures(run, extremes);
    }
    free(entries);
}

static dp_status write_table(const void *study, FILE *file, dp_error *error) {
    (void)error;
    dp_write_study_table(study, file);
    return DP_OK;
}

static dp_status write_page(const void *study, FILE *file, dp_error *error) {
    return dp_write_study_page(study, file, error);
}

/* Under the lock, so that the last shard to write has seen every run. */
dp_status write_sweep_results(const char *folder, cJSON *study, dp_error *error) {
    int lock;
    dp_status status = lock_folder(folder, &lock, error);
    if (status)
        return status;
    add_runs(folder, study);
    status =
        write_whole_file(inside(folder, "results.csv").text, &REPLACE, write_table, study, error);
    if (!status)
        status = write_whole_file(inside(folder, "report.html").text, &REPLACE, write_page, study,
                                  error);
    close(lock);
    return status;
}
