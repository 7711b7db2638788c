/* The kernel set. A file defines KERNELS and KERNELS_NAME, includes this, and is compiled with its
 * instruction set's flags. */
#include "backend/cpu/kernels/flat.h"
#include "backend/cpu/kernels/sum.h"
#include "backend/cpu/kernels/upconv.h"
#include "backend/cpu/kernels/update.h"

const dp_cpu_kernels KERNELS = {
    .name = KERNELS_NAME,
    .vector = VEC,
    .panel = PANEL,
    .narrow = NARROW,
    .forward = {[DP_OP_JITTER] = jitter_forward,
                [DP_OP_CONV] = conv_forward,
                [DP_OP_UPCONV] = upconv_forward,
                [DP_OP_SUM] = sum_forward,
                [DP_OP_SIGMOID] = sigmoid_forward},
    .backward = {[DP_OP_CONV] = conv_backward,
                 [DP_OP_UPCONV] = upconv_backward,
                 [DP_OP_SUM] = sum_backward,
                 [DP_OP_SIGMOID] = sigmoid_backward},
    .pack_weights = pack_weights,
    .add_lanes = add_lanes,
    .loss = loss,
    .gradient_squares = gradient_squares,
    .adam = adam,
    .muon = NARROW ? NULL : muon,
};
