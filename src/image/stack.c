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

dp_scan dp_stack_scan(dp_stack *stack) {
    return (dp_scan){.slices = stack->slices,
                     .height = stack->height,
                     .width = stack->width,
                     .channels = stack->channels,
                     .read = stack->source ? read_slice : NULL,
                     .write = stack->result ? write_slice : NULL,
                     .context = stack};
}
