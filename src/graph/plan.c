/* The memory plan: each buffer, largest first, takes the lowest place free for its lifetime. */
#include "graph/program.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdlib.h>

typedef struct buffer {
    size_t *offset, size;
    int first, last; /* op i runs forward at time i, and backward at 2 * op_count - i */
} buffer;

static int largest_first(const void *left, const void *right) {
    const buffer *a = left, *b = right;
    return a->size != b->size ? (a->size < b->size ? 1 : -1)
                              : (a->offset > b->offset) - (a->offset < b->offset);
}

static bool collides(const buffer *a, const buffer *b) {
    return a->first <= b->last && b->first <= a->last && *a->offset < *b->offset + b->size &&
           *b->offset < *a->offset + a->size;
}

static int last_reader(const dp_program *program, int tensor) {
    for (int i = program->op_count - 1; i >= 0; i--)
        for (int j = 0; j < program->ops[i].operand_count; j++)
            if (program->ops[i].operands[j].tensor == tensor)
                return i;
    return program->op_count; /* the loss */
}

void dp_program_plan(dp_program *program, size_t (*bytes_of)(const dp_program_tensor *tensor)) {
    buffer buffers[2 * DP_MAX_OPS];
    int count = 0, end = 2 * program->op_count;
    bool training = program->tensors[program->tensor_count - 1].has_gradient;
    for (int i = 0; i < program->op_count; i++) {
        dp_program_tensor *tensor = &program->tensors[program->ops[i].output];
        int reader = last_reader(program, program->ops[i].output);
        /* An odd number of cache lines keeps equal tensors from competing for the same sets. */
        size_t size = ((bytes_of(tensor) / DP_ALIGNMENT + 65) | 1) * DP_ALIGNMENT;
        if (!tensor->external)
            buffers[count++] = (buffer){&tensor->values, size, i, training ? end - i : reader};
        if (tensor->has_gradient)
            buffers[count++] = (buffer){&tensor->gradient, size, end - reader, end - i};
    }

    for (int i = 0; program->by_image && i < count; i++) {
        buffers[i].first = 0;
        buffers[i].last = end;
    }

    qsort(buffers, count, sizeof *buffers, largest_first);
    program->arena_size = 0;
    for (int i = 0; i < count; i++) {
        *buffers[i].offset = 0;
        for (int j = 0; j < i; j++)
            if (collides(&buffers[i], &buffers[j])) {
                *buffers[i].offset = *buffers[j].offset + buffers[j].size;
                j = -1;
            }
        if (*buffers[i].offset + buffers[i].size > program->arena_size)
            program->arena_size = *buffers[i].offset + buffers[i].size;
    }
}
