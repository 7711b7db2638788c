/* Prints the most floating-point operations a second that a kernel set's multiply-add can do. */
#include "backend/cpu/kernels/vector.h"
#include "base/parallel.h"

#include <omp.h>
#include <stdio.h>

/* Enough independent sums to hide the instruction's latency, and few enough for 16 registers. */
enum { SUMS = 14, ROUNDS = 1 << 23, TRIES = 8 };

static void multiply_and_add(void *context, int task, int thread) {
    volatile float *opaque = context;
    vec factor = splat(*opaque), sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = splat(*opaque + (float)(task + thread));
    for (int round = 0; round < ROUNDS; round++) {
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = dot(sums[i], sums[i], factor);
    }
    volatile float result;
    UNROLL for (int i = 0; i < SUMS; i++) result = sums[i][0];
    (void)result;
}

int main(void) {
    int threads = dp_thread_count(0);
    float factor = 0;
    double best = 0, operations = 2.0 * VEC * PER_WORD * SUMS * ROUNDS * threads;
    for (int i = 0; i < TRIES; i++) {
        double start = omp_get_wtime();
        dp_parallel_for(threads, threads, multiply_and_add, &factor);
        double rate = operations / (omp_get_wtime() - start);
        best = rate > best ? rate : best;
    }
    printf("{\"flops\": %g}\n", best);
    return 0;
}
