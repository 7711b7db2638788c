#include "fit/auto/trainer.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"

#include <math.h>

enum { WARM_UP_STEPS = 20, TEACHER_ORIENTATIONS = 2 };

/* The share of the steps over which the rates fall. */
static const float DECAY = 0.6F;

dp_status dp_trainer_open(dp_trainer *trainer, const dp_recipe *recipe, const dp_small_shape *shape,
                          dp_slices *slices, dp_error *error) {
    *trainer = (dp_trainer){.recipe = *recipe, .seed = slices->options->seed};
    dp_batch *batch = &trainer->batch;
    batch->pool = &trainer->pool;
    dp_graph graph;
    dp_small_network(&graph, shape, DP_CROPS, DP_CROP_SIDE);
    dp_status status =
        dp_engine_create(&graph, DP_FOR_TRAINING, &slices->options->compute, &batch->engine, error);
    if (status)
        return status;
    dp_small_initialize(&graph, dp_random(trainer->seed, 0), batch->engine->parameters);

    batch->patches = dp_alloc(batch->engine->threads, sizeof(dp_patch));
    if (!batch->patches)
        return dp_fail_memory(error);
    for (int i = 0; i < batch->engine->threads; i++)
        if (!dp_patch_allocate(&batch->patches[i], DP_CROP_SIDE, shape->channels))
            return dp_fail_memory(error);
    return dp_pool_fill(&trainer->pool, slices, error);
}

void dp_trainer_close(dp_trainer *trainer) {
    dp_batch *batch = &trainer->batch;
    for (int i = 0; batch->patches && i < batch->engine->threads; i++)
        dp_free(batch->patches[i].pixels);
    dp_free(batch->patches);
    if (batch->engine)
        dp_engine_destroy(batch->engine);
    dp_pool_empty(&trainer->pool);
    *trainer = (dp_trainer){0};
}

static void renew_teacher(dp_trainer *trainer, dp_tiler *tiler) {
    dp_tiler_load(tiler, trainer->batch.engine->parameters);
    for (int i = 0; i < trainer->pool.count; i++) {
        const dp_sample *sample = &trainer->pool.samples[i];
        dp_pass pass = {.sheet = &sample->sheet,
                        .first_orientation = trainer->lessons * TEACHER_ORIENTATIONS,
                        .orientations = TEACHER_ORIENTATIONS,
                        .channels = sample->sheet.channels,
                        .result = sample->teacher};
        dp_tiler_run(tiler, &pass, 0, dp_tiler_count(tiler, &sample->sheet));
    }
    trainer->lessons++;
}

bool dp_trainer_step(dp_trainer *trainer, dp_tiler *tiler) {
    const dp_recipe *recipe = &trainer->recipe;
    float done = (float)trainer->steps / (float)recipe->steps;
    float lesson = (done - recipe->teaching_from) / (1 - recipe->teaching_from);
    bool renewed = lesson * (float)recipe->lessons >= (float)trainer->lessons;
    if (renewed)
        renew_teacher(trainer, tiler);

    dp_batch *batch = &trainer->batch;
    batch->teaching = trainer->lessons > 0;
    batch->key = dp_random(trainer->seed, ++trainer->steps);
    dp_batch_draw(batch);

    float pace = fminf(fminf((float)trainer->steps / WARM_UP_STEPS, 1), (1 - done) / DECAY + 0.02F);
    dp_step step = {.number = trainer->steps,
                    .learning_rate = pace * recipe->adam_rate,
                    .muon_rate = pace * recipe->muon_rate,
                    .muon_momentum = 0.9F,
                    .beta1 = 0.9F,
                    .beta2 = 0.99F,
                    .epsilon = 1e-8F,
                    .clip_norm = 1};
    dp_engine_run(batch->engine, DP_FORWARD | DP_BACKWARD | DP_UPDATE, &step);
    return renewed;
}
