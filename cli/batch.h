/* Several inputs into one folder, each under its own name. */
#pragma once

#include "options.h"

bool is_batch(const settings *call);

/* Goes on past an input that fails, and lists those at the end. */
dp_status denoise_batch(const settings *call, dp_error *error);
