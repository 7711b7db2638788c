/* Filtered back-projection, for any list of angles. */
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "operator/radon.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OVERHANG = 2 }; /* filtered values past either end of the detector */

/* The largest gap between views is a missing wedge if it is this many times the next largest. */
static const double WEDGE = 1.9;

typedef struct sorted_view {
    double angle, gap; /* to the next */
    int view;
} sorted_view;

typedef struct filtering {
    dp_radon *radon;
    size_t channels;
    double *shares;          /* of each view, in radians */
    double first_angle, arc; /* of the views; the arc is 0 if they go all round */
    float *ramp;
    dp_lines filtered;
} filtering;

static double wrap(double angle, double period) { return angle - period * floor(angle / period); }

static int by_angle(const void *a, const void *b) {
    const sorted_view *x = a, *y = b;
    return x->angle != y->angle ? (x->angle > y->angle) - (x->angle < y->angle) : x->view - y->view;
}

/* Each view stands for half the gap to either neighbour. Parallel rays repeat after half a turn;
 * their shares add up to that even over a limited arc, which keeps the image's mean. */
static void share_out(filtering *f, sorted_view *sorted) {
    int count = f->radon->op.data_height, widest = 0;
    double period = f->radon->divergence > 0 ? 2 * DP_PI : DP_PI, next_widest = 0, total = period;
    for (int i = 0; i < count; i++)
        sorted[i] = (sorted_view){wrap(f->radon->angles[i].radians, period), 0, i};
    qsort(sorted, count, sizeof *sorted, by_angle);
    for (int i = 0; i < count; i++) {
        sorted[i].gap =
            (i + 1 < count ? sorted[i + 1].angle : sorted[0].angle + period) - sorted[i].angle;
        widest = sorted[i].gap > sorted[widest].gap ? i : widest;
    }
    for (int i = 0; i < count; i++)
        next_widest = i == widest ? next_widest : fmax(next_widest, sorted[i].gap);
    if (next_widest > 0 && sorted[widest].gap > WEDGE * next_widest) {
        total = f->arc = period - sorted[widest].gap + next_widest;
        f->first_angle = sorted[(widest + 1) % count].angle - next_widest / 2;
        sorted[widest].gap = next_widest;
    }
    double stretch = fmax(DP_PI / total, 1);
    for (int i = 0; i < count; i++)
        f->shares[sorted[i].view] =
            stretch * (sorted[i].gap + sorted[(i + count - 1) % count].gap) / 2;
}

/* Rises smoothly from the ends of the arc. */
static double coverage(const filtering *f, double angle) {
    double along = wrap(angle - f->first_angle, 2 * DP_PI), inside = fmin(along, f->arc - along);
    return f->arc == 0 ? 1 : pow(sin(fmin(3 * fmax(inside, 0), DP_PI / 2)), 2);
}

/* A fan meets some lines twice, from opposite sides. The two rays share one weight. */
static double ray_weight(const filtering *f, int view, int detector) {
    if (f->radon->divergence == 0)
        return 1;
    double angle = f->radon->angles[view].radians, slant = atan(dp_ray_tangent(f->radon, detector));
    double own = coverage(f, angle), other = coverage(f, angle + DP_PI + 2 * slant);
    return cos(slant) * (other > 0 ? own / (own + other) : 1);
}

static void fill_gaps(const float *view, size_t stride, int count, float *line) {
    for (int known = -1, next = 0; next <= count; next++) {
        if (next < count && !isfinite(view[next * stride]))
            continue;
        float right = next < count ? view[next * stride] : known >= 0 ? line[known] : 0;
        float left = known >= 0 ? line[known] : right;
        for (int i = known + 1; i <= next && i < count; i++)
            line[i] = right + (left - right) * (float)(next - i) / (float)(next - known);
        known = next;
    }
}

static void filter_view(void *context, int view, int thread) {
    const filtering *f = context;
    const dp_radon *radon = f->radon;
    int count = radon->op.data_width, length = f->filtered.length;
    float *line = dp_line(radon->views, view);
    fill_gaps(radon->from + f->channels * view * count, f->channels, count, line);
    for (int i = 0; i < count; i++)
        line[i] *= (float)(ray_weight(f, view, i) * f->shares[view] / radon->spacing);

    /* With the view as the taps and the symmetric ramp as the signal, the result runs backwards. */
    float *sums = memset(dp_line(radon->sums, thread), 0, radon->sums.length * sizeof(float));
    radon->compute.kernels->correlate(sums, length, f->ramp, line, count);
    for (int i = 0; i < length; i++)
        dp_line(f->filtered, view)[i] = sums[length - 1 - i];
}

static void back_project_row(void *context, int y, int thread) {
    const filtering *f = context;
    const dp_radon *radon = f->radon;
    int width = radon->op.width, half = radon->op.data_width / 2;
    float *sums = memset(dp_line(radon->sums, thread), 0, radon->sums.length * sizeof(float));
    for (int view = 0; view < radon->op.data_height; view++) {
        dp_line_map map = dp_map_to_detectors(radon, view, false, y);
        map.slope += OVERHANG * map.bend, map.start += OVERHANG * map.depth;
        radon->compute.kernels->interpolate(
            &(dp_line_pair){sums, dp_line(f->filtered, view), width, f->filtered.length, map},
            true);
    }
    double radius = half * radon->spacing / hypot(1, half * radon->spacing * radon->divergence);
    for (int x = 0; x < width; x++) {
        int across = x - width / 2, down = y - radon->op.height / 2;
        bool seen = (double)across * across + (double)down * down <= radius * radius;
        radon->to[((size_t)y * width + x) * f->channels] = seen ? sums[x] : 0;
    }
}

/* The band-limited ramp of Ramachandran and Lakshminarayanan, from -reach to reach. */
static void fill_ramp(float *ramp, int reach) {
    for (int n = -reach; n <= reach; n++)
        ramp[n + reach] = n == 0 ? 0.25F : n % 2 ? (float)(-1 / pow(DP_PI * n, 2)) : 0;
}

dp_status dp_back_project_filtered(dp_radon *radon, const float *data, int channels, float *image,
                                   dp_error *error) {
    int views = radon->op.data_height, length = radon->op.data_width + 2 * OVERHANG;
    filtering f = {radon, channels, dp_alloc(views, sizeof(double)),
                   .ramp = dp_alloc(2 * length + DP_LINE_GUARD, sizeof(float)),
                   .filtered = {dp_alloc(dp_lines_size(views, length), sizeof(float)), length}};
    sorted_view *sorted = dp_alloc(views, sizeof *sorted);
    bool allocated = f.shares && f.ramp && f.filtered.storage && sorted;
    if (allocated) {
        share_out(&f, sorted);
        fill_ramp(f.ramp, length - 1 - OVERHANG);
    }
    for (int c = 0; allocated && c < channels; c++) {
        radon->from = data + c, radon->to = image + c;
        dp_parallel_for(radon->compute.threads, views, filter_view, &f);
        dp_parallel_for(radon->compute.threads, radon->op.height, back_project_row, &f);
    }
    dp_free(f.shares);
    dp_free(f.ramp);
    dp_free(f.filtered.storage);
    dp_free(sorted);
    return allocated ? DP_OK : dp_fail_memory(error);
}
