/* The one way the library uses threads. */
#pragma once

/* `requested`, or the cores this process may use if that is 0. */
int dp_thread_count(int requested);

/* Runs body(context, task, thread) for each task in [0, tasks), on at most `threads` threads
 * numbered from 0. Denormals are flushed to zero meanwhile, alike in every thread. Results must
 * not depend on `thread`, which is there to pick scratch memory. */
void dp_parallel_for(int threads, int tasks, void (*body)(void *context, int task, int thread),
                     void *context);
