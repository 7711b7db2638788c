#include "fit/paper/variation.h"

#include "base/parallel.h"

#include <math.h>

static const float ROUNDING = 1e-3F; /* of the length's corner at zero */

typedef struct term {
    dp_engine *engine;
    const dp_image *target;
    size_t pitch;
    float weight;
} term;

typedef struct direction {
    float right, down;
} direction;

/* The output's gradient over its length, at value `i` of row `y`. */
static direction direction_at(const term *t, int y, int i) {
    if (y < 0 || i < 0)
        return (direction){0, 0};
    int channels = t->target->channels;
    const float *at = t->engine->output + y * t->pitch + i;
    float right = i + channels < t->target->width * channels ? at[channels] - *at : 0;
    float down = y + 1 < t->target->height ? at[t->pitch] - *at : 0;
    float length = sqrtf(right * right + down * down + ROUNDING * ROUNDING);
    return (direction){right / length, down / length};
}

/* The engine knows only squared errors; this target gives one the gradient of the whole loss. */
static void aim_row(void *context, int y, __attribute__((unused)) int thread) {
    const term *t = context;
    int channels = t->target->channels, size = t->target->width * channels;
    for (int i = 0; i < size; i++) {
        size_t at = y * t->pitch + i;
        direction own = direction_at(t, y, i);
        float slope = direction_at(t, y, i - channels).right + direction_at(t, y - 1, i).down -
                      own.right - own.down;
        float wanted = t->target->pixels[(size_t)y * size + i];
        t->engine->target[at] =
            (isnan(wanted) ? t->engine->output[at] : wanted) - t->weight * slope;
        t->engine->loss_weights[at] = 1;
    }
}

void dp_backward_with_variation(dp_engine *engine, const dp_step *step, const dp_image *target,
                                size_t pitch, float weight) {
    dp_parallel_for(engine->threads, target->height, aim_row,
                    &(term){engine, target, pitch, weight});
    dp_engine_run(engine, DP_BACKWARD, step);
    size_t size = (size_t)target->width * target->channels;
    double squares = 0;
    for (int y = 0; y < target->height; y++)
        for (size_t i = 0; i < size; i++) {
            float wanted = target->pixels[y * size + i];
            float miss = isnan(wanted) ? 0 : engine->output[y * pitch + i] - wanted;
            squares += miss * miss;
        }
    engine->loss = squares / 2;
}
