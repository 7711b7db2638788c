/* A file is the header's length in 8 little-endian bytes, the header in JSON, then the data. */
#include "model/safetensors.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the data is copied as it lies");

enum { PREFIX = sizeof(uint64_t), MOST_BYTES_PER_ENTRY = 256 };

size_t dp_tensor_size(const dp_tensor *tensor) {
    size_t size = sizeof(float);
    for (int i = 0; i < tensor->rank; i++)
        if (__builtin_mul_overflow(size, tensor->shape[i], &size))
            return SIZE_MAX;
    return size;
}

const dp_tensor *dp_find_tensor(const dp_tensor_set *set, const char *name) {
    for (int i = 0; i < set->count; i++)
        if (strcmp(set->tensors[i].name, name) == 0)
            return &set->tensors[i];
    return NULL;
}

/* ---- Writing ---- */

__attribute__((format(printf, 2, 3))) static void append(char **end, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *end += vsnprintf(*end, MOST_BYTES_PER_ENTRY, format, arguments);
    va_end(arguments);
}

static uint64_t write_header(const dp_tensor_set *set, char *start) {
    char *end = start;
    append(&end, "{\"__metadata__\":{\"format\":\"%s\"}", set->format);
    size_t offset = 0;
    for (const dp_tensor *tensor = set->tensors; tensor < set->tensors + set->count; tensor++) {
        append(&end, ",\"%s\":{\"dtype\":\"F32\",\"shape\":[", tensor->name);
        for (int i = 0; i < tensor->rank; i++)
            append(&end, "%s%zu", i ? "," : "", tensor->shape[i]);
        append(&end, "],\"data_offsets\":[%zu,%zu]}", offset, offset + dp_tensor_size(tensor));
        offset += dp_tensor_size(tensor);
    }
    append(&end, "}");
    while ((end - start) % PREFIX)
        append(&end, " ");
    return (uint64_t)(end - start);
}

dp_status dp_safetensors_write(const dp_tensor_set *set, void **bytes, size_t *size,
                               dp_error *error) {
    size_t room = PREFIX + (size_t)(set->count + 1) * MOST_BYTES_PER_ENTRY;
    for (int i = 0; i < set->count; i++)
        room += dp_tensor_size(&set->tensors[i]);
    char *file = dp_alloc(room, 1);
    if (!file)
        return dp_fail_memory(error);
    uint64_t header = write_header(set, file + PREFIX);
    memcpy(file, &header, PREFIX);
    *size = PREFIX + header;
    for (int i = 0; i < set->count; i++) {
        memcpy(file + *size, set->tensors[i].data, dp_tensor_size(&set->tensors[i]));
        *size += dp_tensor_size(&set->tensors[i]);
    }
    *bytes = file;
    return DP_OK;
}

/* ---- Parsing: each function returns false at the first thing it does not expect ---- */

typedef struct parser {
    const char *at, *end; /* of the header; the data starts at `end` */
    size_t data_size, claimed;
} parser;

static void skip_spaces(parser *p) {
    while (p->at < p->end && (*p->at == ' ' || *p->at == '\n' || *p->at == '\r' || *p->at == '\t'))
        p->at++;
}

static bool take(parser *p, char expected) {
    skip_spaces(p);
    if (p->at == p->end || *p->at != expected)
        return false;
    p->at++;
    return true;
}

/* Keeps the start of a long text, and a '?' for each byte that is not plain ASCII. */
static bool take_text(parser *p, char text[DP_NAME_SIZE]) {
    if (!take(p, '"'))
        return false;
    int length = 0;
    for (bool escaped = false; p->at < p->end && (escaped || *p->at != '"'); p->at++) {
        escaped = !escaped && *p->at == '\\';
        if (length < DP_NAME_SIZE - 1)
            text[length++] = (char)(*p->at >= ' ' && *p->at <= '~' ? *p->at : '?');
    }
    text[length] = '\0';
    return take(p, '"');
}

static bool take_key(parser *p, char key[DP_NAME_SIZE]) {
    return take_text(p, key) && take(p, ':');
}

static bool take_number(parser *p, size_t *number) {
    skip_spaces(p);
    const char *start = p->at;
    for (*number = 0; p->at < p->end && *p->at >= '0' && *p->at <= '9'; p->at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *p->at - '0', number))
            return false;
    return p->at > start;
}

static bool take_numbers(parser *p, size_t *numbers, int most, int *count) {
    *count = 0;
    if (!take(p, '['))
        return false;
    if (take(p, ']'))
        return true;
    do {
        if (*count == most || !take_number(p, &numbers[(*count)++]))
            return false;
    } while (take(p, ','));
    return take(p, ']');
}

static bool take_metadata(parser *p, dp_tensor_set *set) {
    if (!take(p, '{'))
        return false;
    if (take(p, '}'))
        return true;
    do {
        char key[DP_NAME_SIZE], other[DP_NAME_SIZE];
        if (!take_key(p, key) || !take_text(p, strcmp(key, "format") == 0 ? set->format : other))
            return false;
    } while (take(p, ','));
    return take(p, '}');
}

static bool take_tensor(parser *p, dp_tensor *tensor) {
    char key[DP_NAME_SIZE], type[DP_NAME_SIZE] = "";
    size_t span[2];
    int span_count = 0;
    tensor->rank = -1;
    bool good = take(p, '{');
    do {
        if (!good || !take_key(p, key))
            return false;
        if (strcmp(key, "dtype") == 0)
            good = take_text(p, type);
        else if (strcmp(key, "shape") == 0)
            good = take_numbers(p, tensor->shape, DP_MAX_RANK, &tensor->rank);
        else
            good = strcmp(key, "data_offsets") == 0 && take_numbers(p, span, 2, &span_count);
    } while (take(p, ','));
    if (!good || !take(p, '}') || strcmp(type, "F32") != 0 || tensor->rank < 0 || span_count != 2 ||
        span[0] > span[1] || span[1] - span[0] != dp_tensor_size(tensor))
        return false;
    p->claimed = span[1] > p->claimed ? span[1] : p->claimed;
    tensor->data = span[1] <= p->data_size ? p->end + span[0] : NULL;
    return true;
}

static bool take_header(parser *p, dp_tensor_set *set) {
    if (!take(p, '{'))
        return false;
    do {
        dp_tensor tensor = {0};
        if (!take_key(p, tensor.name))
            return false;
        if (strcmp(tensor.name, "__metadata__") == 0) {
            if (!take_metadata(p, set))
                return false;
        } else {
            if (set->count == DP_MAX_TENSORS || dp_find_tensor(set, tensor.name) ||
                !take_tensor(p, &tensor))
                return false;
            set->tensors[set->count++] = tensor;
        }
    } while (take(p, ','));
    bool closed = take(p, '}');
    skip_spaces(p);
    return closed && p->at == p->end;
}

dp_status dp_safetensors_parse(const void *bytes, size_t size, dp_tensor_set *set,
                               dp_error *error) {
    *set = (dp_tensor_set){0};
    const char *file = bytes;
    uint64_t header = UINT64_MAX;
    if (size > PREFIX && file[PREFIX] == '{')
        memcpy(&header, file, PREFIX);
    if (header == UINT64_MAX || header > size - PREFIX)
        return dp_fail(error, DP_ERROR_DATA,
                       "the model is not a safetensors file, or is truncated; save it again");
    parser p = {file + PREFIX, file + PREFIX + header, size - PREFIX - header, 0};
    if (!take_header(&p, set))
        return dp_fail(error, DP_ERROR_DATA,
                       "the model's header is damaged or not deepprior's, near byte %td; give a "
                       "model that deepprior saved",
                       p.at - file);
    if (p.claimed != p.data_size)
        return dp_fail(error, DP_ERROR_DATA,
                       "the model has %zu bytes of weights where its header says %zu; it is "
                       "truncated or damaged, copy it again",
                       p.data_size, p.claimed);
    return DP_OK;
}
