/* The settings of a fit, by effort and by operator. */
#pragma once

#include "model/small.h"

typedef struct dp_inverse_recipe {
    dp_small_shape network;
    int steps, crops; /* of the network's training */
    int rounds;       /* in which it cleans the image, spread over the later steps */
    float adam_rate, muon_rate;

    /* The noise that the network learns to remove, in units of the image's contrast. */
    float first_level, last_level;
    float freedom; /* how far the data may pull the image from the network's, in those levels */
    float tv;      /* the weight of total variation, over the mean length of the gradient */
    float pace;    /* of the solver */
    float most_shrinking;
    float unwarped;   /* the share of crops that are only mirrored or turned by right angles */
    float softening;  /* the share of the local mean in a cleaned pixel */
    float noise_gain; /* from the deviation of the data to what it adds to the contrast */
} dp_inverse_recipe;

dp_inverse_recipe dp_choose_inverse_recipe(const dp_operator *op, int channels,
                                           const dp_options *options);
