#include "base/error.h"
#include "fit/method.h"

static dp_status create(dp_job *job, void **state, dp_error *error) {
    (void)job, (void)state;
    return dp_fail(error, DP_ERROR_UNSUPPORTED, "this build lacks the method auto");
}

const dp_method_steps dp_auto_method = {.create = create};
