#include <deepprior.h>

#include <string.h>

static size_t slice_values(const dp_stack *stack) {
    return (size_t)stack->height * stack->width * stack->channels;
}

static dp_status read_slice(void *context, int slice, float *pixels, dp_error *error) {
    (void)error;
    const dp_stack *stack = context;
    size_t count = slice_values(stack);
    memcpy(pixels, stack->source + slice * count, count * sizeof *pixels);
    return DP_OK;
}

static dp_status write_slice(void *context, int slice, const float *pixels, dp_error *error) {
    (void)error;
    const dp_stack *stack = context;
    size_t count = slice_values(stack);
    memcpy(stack->result + slice * count, pixels, count * sizeof *pixels);
    return DP_OK;
}

static dp_status write_resized(void *context, int slice, const float *pixels, dp_error *error) {
    const dp_resizing_stack *resizing = context;
    dp_stack result = resizing->stack;
    result.height = resizing->result_height;
    result.width = resizing->result_width;
    return write_slice(&result, slice, pixels, error);
}

dp_scan dp_resizing_scan(dp_resizing_stack *stack) {
    dp_scan scan = dp_stack_scan(&stack->stack);
    scan.write = scan.write ? write_resized : NULL;
    return scan;
}

dp_scan dp_stack_scan(dp_stack *stack) {
    return (dp_scan){.slices = stack->slices,
                     .height = stack->height,
                     .width = stack->width,
                     .channels = stack->channels,
                     .read = stack->source ? read_slice : NULL,
                     .write = stack->result ? write_slice : NULL,
                     .context = stack};
}
