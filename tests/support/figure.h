/* What benchmarks share: a clock, the samples' folder, and figures printed beside their targets. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

double figure_now_seconds(void);

/* A clock that stands still while this process is stopped. The first call starts a thread. */
double figure_awake_seconds(void);

/* Sorts values. */
double figure_median(double *values, size_t count);

/* Within 2%, or 0.02 cycles. */
bool figure_cycles_agree(double a, double b);

void figure_at_least(const char *name, double value, double target, const char *unit);
void figure_at_most(const char *name, double value, double target, const char *unit);

/* part of whole, in percent; a whole of 0 is a miss. */
void figure_share(const char *name, size_t part, size_t whole, double target_percent);

/* For main: failure if any figure missed its target. */
int figure_exit_status(void);

/* Opens a file below $SAMPLES. If it is missing, says so and returns NULL. */
FILE *figure_open_sample(const char *name);
