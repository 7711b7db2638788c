#include "base/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
static const uint64_t FLUSH_TO_ZERO = 0x8040;
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
static const uint64_t FLUSH_TO_ZERO = 1U << 24;
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "deepprior supports x86-64 and 64-bit Arm"
#endif

/* A forked child inherits libgomp's record of its threads but not the threads, and would wait for
 * them for ever. Ending them first lets parent and child each start new ones. */
static void end_threads(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(end_threads, NULL, NULL);
}

int dp_thread_count(int requested) { return requested > 0 ? requested : omp_get_max_threads(); }

void dp_parallel_for(int threads, int tasks, void (*body)(void *context, int task, int thread),
                     void *context) {
#pragma omp parallel num_threads(threads) if (threads > 1 && tasks > 1)
    {
        uint64_t callers_mode = float_mode();
        set_float_mode(callers_mode | FLUSH_TO_ZERO);
#pragma omp for schedule(dynamic) nowait
        for (int task = 0; task < tasks; task++)
            body(context, task, omp_get_thread_num());
        set_float_mode(callers_mode);
    }
}
