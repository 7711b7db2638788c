#include "npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_HEADER = 10000 }; /* as in NumPy */

static const char *skip_space(const char *text) { return text + strspn(text, " \t\n"); }

/* The value of `key` in a Python dictionary; "" if it has none. */
static const char *find_value(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? skip_space(colon + 1) : "";
}

static dp_status parse_type(const char *value, dp_npy_header *header, dp_error *error) {
    if (*value == '[')
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "it holds records, not plain numbers; save one field as an array");
    if (*value != '\'' && *value != '"')
        return dp_fail_damaged(error, "its header gives no dtype");
    value++;
    header->swapped = *value == '>';
    value += strspn(value, "<>|=");
    if (*value && dp_find_type(*value, strtoul(value + 1, NULL, 10), &header->type))
        return DP_OK;
    return dp_fail(error, DP_ERROR_UNSUPPORTED, "it holds %s, not real numbers; save a real array",
                   *value == 'c'   ? "complex numbers"
                   : *value == 'O' ? "Python objects"
                                   : "text, dates or an unknown dtype");
}

static dp_status parse_shape(const char *value, dp_npy_header *header, dp_error *error) {
    if (*value++ != '(')
        return dp_fail_damaged(error, "its header gives no shape");
    while (isdigit((unsigned char)*(value = skip_space(value)))) {
        if (header->rank == DP_MAX_AXES)
            return dp_fail(error, DP_ERROR_LIMIT, "it has more than %d axes; reshape it",
                           DP_MAX_AXES);
        char *end;
        header->shape[header->rank++] = strtoll(value, &end, 10);
        value = end + strspn(end, "L ,"); /* Python 2 wrote 512L */
    }
    return *value == ')' ? DP_OK : dp_fail_damaged(error, "its shape is not a list of sizes");
}

dp_status dp_read_npy_header(FILE *file, dp_npy_header *header, dp_error *error) {
    uint8_t start[12];
    DP_TRY(dp_read_at(file, 0, start, sizeof start, error));
    int version = start[6];
    if (version < 1 || version > 3)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "NPY version %d is not supported; save it again with numpy.save", version);
    uint32_t length = 0;
    size_t length_size = version == 1 ? 2 : 4;
    memcpy(&length, start + 8, length_size);
    if (length > LONGEST_HEADER)
        return dp_fail_damaged(error, "its header is too long");
    char text[LONGEST_HEADER + 1];
    DP_TRY(dp_read_at(file, 8 + (int64_t)length_size, text, length, error));
    text[length] = 0;

    const char *order = find_value(text, "fortran_order");
    if (*order != 'T' && *order != 'F')
        return dp_fail_damaged(error, "its header gives no order");
    *header =
        (dp_npy_header){.fortran = *order == 'T', .offset = 8 + (int64_t)length_size + length};
    DP_TRY(parse_type(find_value(text, "descr"), header, error));
    return parse_shape(find_value(text, "shape"), header, error);
}

void dp_write_npy_header(FILE *file, const dp_npy_header *header) {
    enum { PREFIX = 10, ALIGNMENT = 64 };
    char text[512];
    size_t size = dp_type_size(header->type);
    int length = sprintf(text, "{'descr': '%c%c%zu', 'fortran_order': %s, 'shape': (",
                         size == 1         ? '|'
                         : header->swapped ? '>'
                                           : '<',
                         dp_type_kind(header->type), size, header->fortran ? "True" : "False");
    for (int axis = 0; axis < header->rank; axis++)
        length += sprintf(text + length, "%s%" PRId64, axis ? ", " : "", header->shape[axis]);
    length += sprintf(text + length, "), }");
    int padded = dp_round_up(PREFIX + length + 1, ALIGNMENT) - PREFIX;
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 255, padded >> 8, padded - 1, text);
}
