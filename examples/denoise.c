/* Denoises a noisy phantom. Build it with: cc denoise.c $(pkg-config --cflags --libs deepprior) */
#include <deepprior.h>
#include <stdio.h>

enum { SIZE = 128 };

static float truth_pixels[SIZE * SIZE], noisy_pixels[SIZE * SIZE], clean_pixels[SIZE * SIZE];

int main(void) {
    dp_image truth = {SIZE, SIZE, 1, truth_pixels};
    dp_image noisy = {SIZE, SIZE, 1, noisy_pixels};
    dp_image clean = {SIZE, SIZE, 1, clean_pixels};
    dp_options options = dp_default_options();
    options.effort = DP_EFFORT_FAST;

    dp_error error;
    dp_metrics before, after;
    if (dp_phantom(SIZE, truth.pixels, &error) || dp_phantom(SIZE, noisy.pixels, &error) ||
        dp_add_noise(&noisy, 0.05, 0, &error) ||
        dp_denoise(&noisy, &options, clean.pixels, NULL, &error) ||
        dp_compare(&noisy, &truth, 0, &before, &error) ||
        dp_compare(&clean, &truth, 0, &after, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("PSNR %.1f dB before, %.1f dB after\n", before.psnr, after.psnr);
    return 0;
}
