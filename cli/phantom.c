#include "commands.h"
#include "outputs.h"

#include "base/error.h"

#include <stdlib.h>

dp_status run_phantom(const settings *call, dp_error *error) {
    int size = call->size ? call->size : 256;
    dp_image image = {size, size, 1, NULL};
    image.pixels = calloc((size_t)size * size, sizeof(float));
    if (!image.pixels)
        return dp_fail_memory(error);
    dp_input *input = NULL;
    dp_status status = dp_phantom(size, image.pixels, error);
    if (!status)
        status = dp_input_from_image(&image, &input, error);
    dp_write_options how = {.window_high = 1, .window_only_if_needed = true, .label = "phantom"};
    if (!status)
        status = write_result(call, input, how, copy_pixels, error);
    dp_input_close(input);
    free(image.pixels);
    return status;
}
