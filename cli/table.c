#include "commands.h"

#include "base/numbers.h"

#include <float.h>

const char TAGLINE[] = "denoise a CT scan or any image with a network fitted to that data alone";

const command COMMANDS[] = {
    {"denoise", DENOISE, run_denoise, 1, INT_MAX, "IN... -o OUT",
     "Denoise an image, a volume or a DICOM folder, or several of them into a folder"},
    {"info", INFO, run_info, 1, 1, "IN", "Show the shape, type, range, geometry and noise level"},
    {"compare", COMPARE, run_compare, 2, 2, "IMAGE TRUTH",
     "Measure PSNR, SSIM, RMSE and the mean shift"},
    {"convert", CONVERT, run_convert, 1, 1, "IN -o OUT",
     "Change the format; .npy gets physical values (HU for CT)"},
    {"phantom", PHANTOM, run_phantom, 0, 0, "-o OUT",
     "Draw the Shepp-Logan phantom, with values from 0 to 1"},
    {"noise", NOISE, run_noise, 1, 1, "IN --sigma S -o OUT",
     "Add white Gaussian noise, for experiments"},
    {"selftest", SELFTEST, run_selftest, 0, 0, "",
     "Check each kernel set of this machine against the reference"},
    {"manual", MANUAL, run_manual, 0, 0, "", "Print the man page"},
    {"completion", COMPLETION, run_completion, 0, 0, "", "Print the completion script for bash"},
    {0},
};

enum {
    WRITERS = DENOISE | PHANTOM | NOISE | CONVERT,
    READERS = DENOISE | NOISE | COMPARE | INFO | CONVERT,
    RECORDERS = DENOISE | COMPARE | INFO,
};

#define FIELD(name) offsetof(settings, name)
#define POSITIVE .low = FLT_MIN, .high = FLT_MAX

const option_spec OPTIONS[] = {
    {"output", "OUT", OPTION_PATH, FIELD(output), WRITERS, REQUIRED,
     .help = "the result; its ending picks the format (.dcm, .nii.gz, .tif, .png, .jpg, .npy)",
     .letter = 'o'},
    {"method", "auto|paper", OPTION_CHOICE, FIELD(options.method), DENOISE, DECIDES_PIXELS,
     .help = "paper is Deep Image Prior as published: slower, and less clean (default auto)"},
    {"effort", "normal|fast|best", OPTION_CHOICE, FIELD(options.effort), DENOISE,
     DECIDES_PIXELS | AUTO_ONLY, .help = "time against quality (default normal)"},
    {"sigma", "S", OPTION_REAL, FIELD(options.sigma), DENOISE, DECIDES_PIXELS | AUTO_ONLY,
     .help = "assume white noise of this deviation, in the image's units (default: estimate it)",
     POSITIVE},
    {"sigma", "S", OPTION_REAL, FIELD(options.sigma), NOISE, DECIDES_PIXELS | REQUIRED,
     .help = "the noise's standard deviation, in the image's units", .high = FLT_MAX},
    {"clip", NULL, OPTION_FLAG, FIELD(clip), NOISE, DECIDES_PIXELS,
     .help = "keep the image's range: 0 to 255 for 8 bits, 0 to 1 if it lies there, else its own"},
    {"size", "N", OPTION_INTEGER, FIELD(size), PHANTOM, DECIDES_PIXELS,
     .help = "pixels a side (default 256)", .low = 1, .high = 16384},
    {"keep-noise", "F", OPTION_REAL, FIELD(options.keep_noise), DENOISE, DECIDES_PIXELS,
     .help = "put this share of the removed noise back, for a familiar texture (default 0)",
     .high = 1},
    {"steps", "N", OPTION_INTEGER, FIELD(options.steps), DENOISE, DECIDES_PIXELS | NEEDS_FIT,
     .help = "the most steps of the fit (default: by effort; 3000 for paper)", .low = 1,
     .high = 10000000},
    {"lr", "X", OPTION_REAL, FIELD(options.learning_rate), DENOISE, DECIDES_PIXELS | NEEDS_FIT,
     .help = "the learning rate (default: by effort; 0.001 for paper)", POSITIVE},
    {"init", "CODE", OPTION_INTEGER, FIELD(options.init), DENOISE, DECIDES_PIXELS | PAPER_ONLY,
     .help = "the initialization: four digits from 1 to 4 (default 4431)", .low = 1111,
     .high = 4444},
    {"stop", "auto|truth|none", OPTION_CHOICE, FIELD(options.stop), DENOISE,
     DECIDES_PIXELS | PAPER_ONLY,
     .help = "stop without ground truth, at the best PSNR, or at the last step (default auto)"},
    {"average", "W", OPTION_REAL, FIELD(options.average), DENOISE, DECIDES_PIXELS | PAPER_ONLY,
     .help = "weight of the output's moving average; 0 is the raw output (default 0.99)",
     .high = 1},
    {"tile", "N", OPTION_INTEGER, FIELD(options.tile), DENOISE, DECIDES_PIXELS,
     .help = "cut a large image into tiles of this side; smaller ones need less memory", .low = 64,
     .high = DP_MAX_SIDE},
    {"seed", "N", OPTION_SEED, FIELD(options.seed), DENOISE | NOISE, DECIDES_PIXELS,
     .help = "the seed of all random numbers (default 0)"},

    {"truth", "FILE", OPTION_PATH, FIELD(truth), DENOISE, ONE_INPUT,
     .help = "a clean image: adds PSNR and SSIM to the records"},
    {"data-range", "R", OPTION_REAL, FIELD(options.data_range), DENOISE | COMPARE, NEEDS_TRUTH,
     .help = "PSNR's peak (default: 255 for 8 bits, 1 if the truth lies in [0, 1], else its range)",
     POSITIVE},
    {"report", "FILE.html", OPTION_PATH, FIELD(report), DENOISE, SIDE_OUTPUT | ONE_INPUT,
     .help = "write one self-contained page that shows what was removed"},
    {"json", "FILE", OPTION_PATH, FIELD(json), RECORDERS, SIDE_OUTPUT,
     .help = "write the record as JSON; - is standard output"},
    {"curve", "FILE.csv", OPTION_PATH, FIELD(curve), DENOISE, SIDE_OUTPUT | ONE_INPUT | NEEDS_FIT,
     .help = "write a row a step: step,loss,psnr,psnr_averaged"},
    {"save-model", "FILE", OPTION_PATH, FIELD(save_model), DENOISE,
     SIDE_OUTPUT | ONE_INPUT | NEEDS_FIT | AUTO_ONLY,
     .help = "keep the fitted network, as safetensors"},
    {"model", "FILE", OPTION_PATH, FIELD(model), DENOISE, AUTO_ONLY,
     .help = "apply a saved network without fitting"},

    {"series", "N", OPTION_INTEGER, FIELD(read.series), READERS, DECIDES_PIXELS,
     .help = "take only this series of a folder, as numbered by info", .low = 1, .high = INT_MAX},
    {"axes", "AXES", OPTION_TEXT, FIELD(read.axes), READERS, DECIDES_PIXELS,
     .help = "the axes of a .npy array, such as ZYX or CYX (default YX, YXC or ZYX)"},
    {"window", "CENTRE,WIDTH", OPTION_WINDOW, FIELD(window), WRITERS, DECIDES_PIXELS,
     .help = "write 8 bits through this display window, or soft, lung, bone or brain for CT"},

    {"resume", NULL, OPTION_FLAG, FIELD(resume), DENOISE, 0,
     .help = "in a batch, skip what was finished from the same input and options"},
    {"shard", "I/N", OPTION_SHARD, FIELD(shard), DENOISE, 0,
     .help = "do share I (from 0) of N of a batch"},
    {"threads", "N", OPTION_INTEGER, FIELD(options.compute.threads), DENOISE, 0,
     .help = "how many threads (default: the cores this process may use)", .low = 1, .high = 1024},
    {"device", "auto|cpu|cuda", OPTION_CHOICE, FIELD(options.compute.device), DENOISE, 0,
     .help = "where to compute; this version has only the CPU (default auto)"},
    {"precision", "auto|fp32|bf16", OPTION_CHOICE, FIELD(options.compute.precision), DENOISE,
     DECIDES_PIXELS, .help = "auto is the fastest that gives the same quality (default auto)"},
    {"force", NULL, OPTION_FLAG, FIELD(overwrite.force), WRITERS | RECORDERS, 0,
     .help = "replace an existing output", .letter = 'f'},
    {"quiet", NULL, OPTION_FLAG, FIELD(quiet), WRITERS | RECORDERS | SELFTEST, 0,
     .help = "show no progress; errors and warnings still appear", .letter = 'q'},
    {"help", NULL, OPTION_FLAG, FIELD(help), ~0U, 0, .help = "show this help", .letter = 'h'},
    {0},
};

_Static_assert(DP_COUNT(OPTIONS) <= MAX_OPTIONS, "raise MAX_OPTIONS");
