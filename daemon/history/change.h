/* Whether a value has changed, and how sure that is. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Below this, a value is no base for a ratio: an eliminated move takes 0.00 or 0.01 cycles. */
#define CHANGE_SMALLEST_BASE 0.1

/* One job's value. */
struct reading {
    double value, low, high; /* low and high may be NAN */
    bool stable, exact;
};

/* Head less base, as a fraction of base or of CHANGE_SMALLEST_BASE. */
struct change {
    double estimate, low, high;
    double chance; /* that noise alone gives a change as clear as this */
};

enum change_verdict { CHANGE_SLOWER, CHANGE_FASTER, CHANGE_SAME, CHANGE_UNDECIDED };

double change_of(double base, double head);

/* The standard deviation of a value from run to run, as a fraction of it; 0 if it is exact. */
double change_noise(const struct reading *reading);

/* From one run of each side, with a 95% interval that holds the noise between runs. */
struct change change_from_readings(const struct reading *base, const struct reading *head);

/* From the change_of each round of runs: their median, with a 99% interval from 8 rounds on. It
 * assumes nothing about their distribution. Sorts the changes, of which there is at least one. */
struct change change_from_rounds(double *changes, size_t count);

/* The change that the thresholds allow for this base. */
double change_margin(double base, double threshold, double absolute);

/* Slower or faster only if the whole interval is beyond the margin and the chance is at most
 * cutoff; same only if the whole interval is within it. */
enum change_verdict change_judge(const struct change *change, double margin, double cutoff);

/* The cutoff for many values at once (Benjamini and Hochberg): if none of them changed, any chance
 * is at or below it with a probability of at most rate. Sorts the chances. */
double change_cutoff(double *chances, size_t count, double rate);

/* Sorts the values, of which there is at least one. */
double change_median(double *values, size_t count);
