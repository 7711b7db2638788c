#pragma once

#include "backend/engine.h"

/* The doubles of `work` that an update needs. */
size_t dp_reference_update_work(const dp_graph *graph);

void dp_reference_update(dp_engine *engine, const dp_graph *graph, const dp_step *step,
                         double *work);
