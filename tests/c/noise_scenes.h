/* Generated pictures and noises with a known truth, for the tests of the noise model. */
#pragma once

#include "check.h"

#include "base/numbers.h"
#include "base/random.h"
#include "noise/noise.h"

#include <stdlib.h>
#include <string.h>

enum { SIDE = 256, AREA = SIDE * SIDE };

static inline dp_noise *estimate(float *pixels, int height, int width, int channels) {
    dp_noise *noise;
    dp_image image = {height, width, channels, pixels};
    assert_int_equal(dp_noise_estimate(&image, 1, &noise, NULL), DP_OK);
    return noise;
}

static inline float level_at(const dp_noise *noise, int y, int x, const float *signal) {
    float level;
    dp_noise_levels(noise, (dp_window){y, x, 1, 1}, signal, &level);
    return level;
}

/* The highest level anywhere in a grey image, by the public function. */
static inline double loudest(float *pixels, int height, int width) {
    float *levels = malloc(sizeof(float) * height * width);
    double sigma, most = 0;
    dp_image image = {height, width, 1, pixels};
    assert_int_equal(dp_estimate_noise(&image, &sigma, levels, NULL), DP_OK);
    for (int i = 0; i < height * width; i++) {
        assert_true(levels[i] >= 0);
        most = fmax(most, levels[i]);
    }
    free(levels);
    assert_at_most(sigma, most * 1.001);
    return most;
}

static inline void add_white(float *pixels, int count, float sigma, uint64_t seed) {
    for (int i = 0; i < count; i++)
        pixels[i] += sigma * dp_normal(dp_random(seed, 0), i);
}

/* A Gaussian blur that wraps around. */
static inline void blur(float *pixels, double deviation) {
    static float turned[AREA];
    double taps[25], sum = 0;
    for (int k = 0; k < 25; k++)
        sum += taps[k] = exp(-0.5 * pow((k - 12) / deviation, 2));
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < AREA; i++) {
            double value = 0;
            for (int k = 0; k < 25; k++)
                value += taps[k] * pixels[i / SIDE * SIDE + (i + SIDE + k - 12) % SIDE];
            turned[i % SIDE * SIDE + i / SIDE] = (float)(value / sum);
        }
        memcpy(pixels, turned, sizeof turned);
    }
}

static inline void make_blurred_noise(float *pixels, double deviation, float sigma, uint64_t seed) {
    memset(pixels, 0, sizeof(float) * AREA);
    add_white(pixels, AREA, 1, seed);
    blur(pixels, deviation);
    double square = 0;
    for (int i = 0; i < AREA; i++)
        square += pixels[i] * pixels[i];
    for (int i = 0; i < AREA; i++)
        pixels[i] *= sigma / (float)sqrt(square / AREA);
}

/* A sky from 10 to 240 with discs in it, above striped cloth and grass that is much like noise. */
static inline void draw_picture(float *pixels) {
    make_blurred_noise(pixels, 0.5, 15, 77);
    for (int i = 0; i < AREA; i++) {
        int y = i / SIDE, x = i % SIDE;
        if (y < SIDE * 5 / 8)
            pixels[i] = 10 + 0.9F * (float)x + (hypot(y - 100, x % 64 - 32) < 12 ? 40.F : 0);
        else if (x < SIDE / 2)
            pixels[i] = 120 + 40 * (float)sin(1.9 * x + 0.6 * y + 0.002 * y * y);
        else
            pixels[i] += 120;
    }
}

/* In HU: an elliptical body in air, with one lung left of the centre. */
static inline void draw_body(float *pixels) {
    for (int i = 0; i < AREA; i++) {
        int y = i / SIDE - SIDE / 2, x = i % SIDE - SIDE / 2;
        bool body = hypot(y / 75.0, x / 110.0) < 1, lung = hypot(y, x + 55) < 28;
        pixels[i] = lung ? -850.F : body ? 40.F : -1000.F;
    }
}

/* Noise as filtered back projection makes it for that body: each ray is the noisier the more tissue
 * it crosses, so that streaks run along the body's length. */
static inline void add_ct_noise(float *pixels, float strength, uint64_t seed) {
    enum { VIEWS = 240, RAYS = 384, REACH = 15 };
    for (int view = 0; view < VIEWS; view++) {
        double c = cos(DP_PI * view / VIEWS), s = sin(DP_PI * view / VIEWS);
        double extent = hypot(110 * c, 75 * s), rays[RAYS], filtered[RAYS] = {0};
        for (int ray = 0; ray < RAYS; ray++) {
            double offset = (ray - RAYS / 2.0) / extent;
            double path = 2 * 110 * 75 / extent * sqrt(fmax(1 - offset * offset, 0));
            rays[ray] = exp(0.01 * path) * dp_normal(dp_random(seed, view), ray);
        }
        for (int ray = REACH; ray < RAYS - REACH; ray++)
            for (int k = -REACH; k <= REACH; k++)
                filtered[ray] += rays[ray + k] * 0.1 * strength / (1 - 4 * k * k);
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++) {
                double at = (x - SIDE / 2.0) * c + (y - SIDE / 2.0) * s + RAYS / 2.0;
                int ray = (int)at;
                pixels[y * SIDE + x] +=
                    (float)(filtered[ray] + (at - ray) * (filtered[ray + 1] - filtered[ray]));
            }
    }
}

/* The mean product of a window's pixels with those `lag` further on in memory. */
static inline double covariance(const float *pixels, dp_window window, int lag) {
    double sum = 0;
    for (int y = window.top; y < window.top + window.height; y++)
        for (int x = window.left; x < window.left + window.width; x++)
            sum += (double)pixels[y * SIDE + x] * pixels[y * SIDE + x + lag];
    return sum / (window.height * window.width);
}

/* Fresh noise for a whole grey image. */
static inline void draw_noise(const dp_noise *noise, uint64_t key, float *pixels) {
    enum { TILE = DP_NOISE_MAX_WINDOW };
    static float tile[TILE * TILE];
    for (int top = 0; top < SIDE; top += TILE)
        for (int left = 0; left < SIDE; left += TILE) {
            dp_window window = {top, left, TILE, TILE};
            dp_noise_draw(noise, dp_random(key, top * SIDE + left), window, NULL, tile);
            for (int y = 0; y < TILE; y++)
                memcpy(&pixels[(top + y) * SIDE + left], &tile[y * TILE], sizeof(float) * TILE);
        }
}
