#include "commands.h"
#include "inputs.h"
#include "outputs.h"

dp_status run_convert(const settings *call, dp_error *error) {
    dp_input *input = NULL;
    dp_status status = open_input(call, call->inputs[0], &input, error);
    if (!status)
        status =
            write_result(call, input, (dp_write_options){.label = "converted"}, copy_pixels, error);
    dp_input_close(input);
    return status;
}
