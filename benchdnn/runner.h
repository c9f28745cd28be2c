/* Runs a plan's cases. Upcoming ones wait in a window, so that their kernels compile in parallel.
 */
#ifndef BENCHDNN_RUNNER_H
#define BENCHDNN_RUNNER_H

/* The whole program: takes the words after its name, and returns the exit status. */
int run_benchdnn(int count, char *const *words);

#endif
