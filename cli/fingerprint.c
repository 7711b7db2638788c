#include "fingerprint.h"

#include <fts.h>
#include <stdio.h>
#include <string.h>

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static uint64_t hash_file(const char *path, const char *name) {
    uint64_t hash = hash_bytes(0xcbf29ce484222325U, name, strlen(name) + 1);
    FILE *file = fopen(path, "rb");
    if (!file)
        return hash;
    char block[1 << 16];
    for (size_t count; (count = fread(block, 1, sizeof block, file));)
        hash = hash_bytes(hash, block, count);
    fclose(file);
    return hash;
}

uint64_t fingerprint(const char *path) {
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, NULL);
    if (!tree)
        return 0;
    uint64_t sum = 0; /* a sum, as the order of a folder's files is not fixed */
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F)
            sum += hash_file(entry->fts_path, entry->fts_level > 0 ? entry->fts_name : "");
    fts_close(tree);
    return sum;
}
