/* Parses the bytes as a saved model, and checks that each tensor lies inside them. */
#include "model/safetensors.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    dp_tensor_set set;
    if (dp_safetensors_parse(bytes, size, &set, NULL) != DP_OK)
        return 0;
    for (int i = 0; i < set.count; i++) {
        size_t offset = (size_t)((const uint8_t *)set.tensors[i].data - bytes);
        if (offset > size || dp_tensor_size(&set.tensors[i]) > size - offset)
            abort();
    }
    return 0;
}
