/* Opens the bytes as a file and writes what they hold back in the same format. Files of other
 * formats than FORMAT are passed over, to keep the fuzzer on one parser. */
#include "io/format.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static dp_status open_bytes(const uint8_t *bytes, size_t size, dp_input **input) {
    static int file = -1;
    if (file < 0)
        file = memfd_create("input", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, bytes, size, 0) != (ssize_t)size)
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    dp_error error = {0};
    dp_status status = dp_input_open(path, NULL, input, &error);
    if (status != DP_OK && (error.status != status || strchr(error.message, '\n')))
        abort();
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint8_t head[DP_HEAD_SIZE] = {0};
    memcpy(head, bytes, size < sizeof head ? size : sizeof head);
    const dp_format *format = dp_format_of_content(head);
    dp_input *input;
    if (!format || strcmp(format->name, FORMAT) != 0 || open_bytes(bytes, size, &input) != DP_OK)
        return 0;
    char path[64];
    snprintf(path, sizeof path, "fuzz-%d%s", getpid(), dp_input_suffix(input));
    dp_output *output = NULL;
    if (dp_output_create(path, input, NULL, &output, NULL) == DP_OK)
        dp_output_copy(output, NULL);
    dp_output_close(output);
    dp_input_close(input);
    return 0;
}
