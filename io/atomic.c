#include "atomic.h"

#include "base/error.h"
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef bool visitor(const FTSENT *entry, const void *context);

/* Visits everything under `path`, each folder after its contents, until a visit returns false. */
static bool walk(const char *path, int links, visitor *visit, const void *context) {
    char *paths[] = {(char *)path, NULL};
    FTS *tree = fts_open(paths, links | FTS_NOCHDIR, NULL);
    if (!tree)
        return false;
    bool passed = true;
    for (FTSENT *entry; passed && (entry = fts_read(tree));)
        passed = entry->fts_info == FTS_D || visit(entry, context);
    int cause = errno;
    fts_close(tree);
    errno = cause;
    return passed;
}

static bool remove_entry(const FTSENT *entry, const void *context) {
    (void)context;
    return remove(entry->fts_path) == 0 || errno == ENOENT;
}

static bool remove_tree(const char *path) { return walk(path, FTS_PHYSICAL, remove_entry, NULL); }

static bool sync_entry(const FTSENT *entry, const void *context) {
    (void)context;
    if (entry->fts_info != FTS_F)
        return true;
    int descriptor = open(entry->fts_path, O_RDONLY);
    return descriptor >= 0 && (fsync(descriptor) | close(descriptor)) == 0;
}

/* ---- What may be replaced ---- */

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool differs_from(const FTSENT *entry, const void *target) {
    return entry->fts_info == FTS_NS || !same_file(entry->fts_statp, target);
}

static bool lies_in(const char *path, const char *folder) {
    char real[PATH_MAX];
    size_t length = strlen(folder);
    return realpath(path, real) && strncmp(real, folder, length) == 0 && real[length] == '/';
}

static bool is_folder(const FTSENT *entry, const void *context) {
    (void)context;
    return entry->fts_info == FTS_DP;
}

typedef struct name_rule {
    bool (*accepts)(const char *name);
} name_rule;

static bool is_replaceable(const FTSENT *entry, const void *context) {
    const name_rule *rule = context;
    return is_folder(entry, NULL) || rule->accepts(entry->fts_name);
}

static dp_status check_folder(const dp_atomic *atomic, const struct stat *existing, name_rule rule,
                              dp_error *error) {
    char parent[PATH_MAX + 4];
    struct stat above, current;
    snprintf(parent, sizeof parent, "%s/..", atomic->path);
    if ((stat(parent, &above) == 0 && above.st_dev != existing->st_dev) ||
        (stat(".", &current) == 0 && same_file(&current, existing)))
        return dp_fail(error, DP_ERROR_IO,
                       "a mount point or the current folder cannot be replaced; name a new folder "
                       "inside it");
    if (!walk(atomic->path, FTS_PHYSICAL, is_replaceable, &rule))
        return dp_fail(error, DP_ERROR_IO,
                       "it exists and holds other files than slices, which even --force does not "
                       "delete; name a new folder");
    return DP_OK;
}

static dp_status fail_exists(dp_error *error) {
    return dp_fail(error, DP_ERROR_IO, "it already exists; give --force to replace it");
}

static bool is_occupied(const dp_atomic *atomic) {
    return access(atomic->path, F_OK) == 0 &&
           !(atomic->folder && walk(atomic->path, FTS_PHYSICAL, is_folder, NULL));
}

static dp_status check_target(const dp_atomic *atomic, const dp_overwrite *overwrite,
                              name_rule rule, dp_error *error) {
    struct stat existing;
    if (stat(atomic->path, &existing) != 0)
        return errno == ENOENT ? DP_OK : dp_fail_system(error, "write it");
    for (int i = 0; i < overwrite->input_count; i++)
        if (lies_in(overwrite->inputs[i], atomic->path) ||
            !walk(overwrite->inputs[i], FTS_LOGICAL, differs_from, &existing))
            return dp_fail(error, DP_ERROR_IO,
                           "this would overwrite an input; choose another name");
    if (atomic->folder ? !S_ISDIR(existing.st_mode) : !S_ISREG(existing.st_mode))
        return dp_fail(error, DP_ERROR_IO, "it exists and is not a %s; choose another name",
                       atomic->folder ? "folder" : "regular file");
    if (atomic->folder)
        DP_TRY(check_folder(atomic, &existing, rule, error));
    return is_occupied(atomic) && !atomic->force ? fail_exists(error) : DP_OK;
}

/* ---- Opening ---- */

static dp_status name_files(dp_atomic *atomic, const char *path, dp_error *error) {
    enum { KEPT = 200 }; /* of a long name, so that the hidden one is not too long */
    if (!*path)
        return dp_fail(error, DP_ERROR_ARGUMENT, "the output's name is empty");
    if (strlen(path) >= PATH_MAX - 32) {
        errno = ENAMETOOLONG;
        return dp_fail_system(error, "write it");
    }
    /* Through a link, it is the target that is replaced. */
    if (!realpath(path, atomic->path))
        snprintf(atomic->path, sizeof atomic->path, "%s", path);
    if (atomic->folder)
        for (size_t end = strlen(atomic->path); end > 1 && atomic->path[end - 1] == '/'; end--)
            atomic->path[end - 1] = 0;
    const char *name = dp_base_name(atomic->path);
    unsigned hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 31 + (unsigned char)*letter;
    snprintf(atomic->partial, sizeof atomic->partial, "%.*s.%.*s.%08x.partial",
             (int)(name - atomic->path), atomic->path, KEPT, name, hash);
    return DP_OK;
}

/* A live writer holds a lock on its partial output; a killed one's is free, and is removed. */
static dp_status claim(dp_atomic *atomic, dp_error *error) {
    int earlier = open(atomic->partial, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (earlier >= 0) {
        bool live = flock(earlier, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!live)
            remove_tree(atomic->partial);
        close(earlier);
        if (live)
            return dp_fail(error, DP_ERROR_IO,
                           "another run is writing it; wait, or choose another name");
    }
    if (atomic->folder)
        atomic->lock = mkdir(atomic->partial, 0777) == 0 ? open(atomic->partial, O_RDONLY) : -1;
    else
        atomic->lock = open(atomic->partial, O_RDWR | O_CREAT | O_EXCL, 0666);
    if (atomic->lock < 0)
        return dp_fail_system(error, "write it");
    flock(atomic->lock, LOCK_EX | LOCK_NB);
    atomic->open = true;
    return DP_OK;
}

static dp_status begin(dp_atomic *atomic, const char *path, const dp_overwrite *overwrite,
                       name_rule rule, dp_error *error) {
    *atomic = (dp_atomic){.force = overwrite->force, .folder = rule.accepts != NULL};
    DP_TRY(name_files(atomic, path, error));
    DP_TRY(check_target(atomic, overwrite, rule, error));
    DP_TRY(claim(atomic, error));
    /* What replaces a private file must be private too. */
    struct stat existing;
    if (stat(atomic->path, &existing) == 0)
        fchmod(atomic->lock, (existing.st_mode & 07777) | (atomic->folder ? S_IRWXU : S_IRUSR));
    if (atomic->folder)
        return DP_OK;
    atomic->file = fdopen(atomic->lock, "w+b");
    if (atomic->file)
        return DP_OK;
    dp_atomic_discard(atomic);
    return dp_fail_memory(error);
}

dp_status dp_atomic_open(dp_atomic *atomic, const char *path, const dp_overwrite *overwrite,
                         dp_error *error) {
    return dp_blame(begin(atomic, path, overwrite, (name_rule){NULL}, error), path, error);
}

dp_status dp_atomic_open_folder(dp_atomic *atomic, const char *path, const dp_overwrite *overwrite,
                                bool (*replaceable)(const char *name), dp_error *error) {
    return dp_blame(begin(atomic, path, overwrite, (name_rule){replaceable}, error), path, error);
}

dp_status dp_atomic_check(const char *path, const dp_overwrite *overwrite, dp_error *error) {
    dp_atomic atomic;
    DP_TRY(dp_atomic_open(&atomic, path, overwrite, error));
    dp_atomic_discard(&atomic);
    return DP_OK;
}

dp_status dp_atomic_require_space(const dp_atomic *atomic, double bytes, dp_error *error) {
    struct statvfs disk;
    if (fstatvfs(atomic->lock, &disk) != 0 || disk.f_blocks == 0)
        return DP_OK;
    double available = (double)disk.f_bfree * (double)disk.f_frsize;
    if (bytes <= available)
        return DP_OK;
    return dp_fail(error, DP_ERROR_IO,
                   "it needs %.1f MB and the disk has %.1f MB; free some space or use another disk",
                   bytes / 1e6, available / 1e6);
}

/* ---- Ending ---- */

/* A folder cannot be renamed over one with contents, so the old one steps aside first. */
static bool replace_folder(const dp_atomic *atomic) {
    char old[PATH_MAX + 4];
    snprintf(old, sizeof old, "%s.old", atomic->partial);
    remove_tree(old);
    if (rename(atomic->path, old) != 0 && errno != ENOENT)
        return false;
    if (rename(atomic->partial, atomic->path) != 0) {
        rename(old, atomic->path);
        return false;
    }
    remove_tree(old);
    return true;
}

static dp_status publish(const dp_atomic *atomic, dp_error *error) {
    bool stored = atomic->folder ? walk(atomic->partial, FTS_PHYSICAL, sync_entry, NULL)
                                 : fflush(atomic->file) == 0 && !ferror(atomic->file) &&
                                       fsync(atomic->lock) == 0;
    if (!stored)
        return dp_fail_system(error, "write it");
    if (!atomic->force && is_occupied(atomic))
        return fail_exists(error);
    bool named =
        atomic->folder ? replace_folder(atomic) : rename(atomic->partial, atomic->path) == 0;
    return named ? DP_OK : dp_fail_system(error, "write it");
}

static void end(dp_atomic *atomic, bool published) {
    if (!published)
        remove_tree(atomic->partial);
    if (atomic->file)
        fclose(atomic->file);
    else
        close(atomic->lock);
    atomic->file = NULL;
    atomic->open = false;
}

dp_status dp_atomic_commit(dp_atomic *atomic, dp_error *error) {
    dp_status status = dp_blame(publish(atomic, error), atomic->path, error);
    end(atomic, status == DP_OK);
    return status;
}

void dp_atomic_discard(dp_atomic *atomic) {
    if (atomic->open)
        end(atomic, false);
}
