/* Jobs against one daemon that a test case shares. In job texts ' stands for ". */
#pragma once

#include <check.h>

#include "tests/support/daemon.h"

extern struct daemon measuring_daemon;

/* Starts the daemon before the case's tests, and stops it after them. */
void measuring_add_fixture(TCase *tests);

/* These return a job that lasts until the next call. */

const json_t *measuring_run(const char *job_format, ...) __attribute__((format(printf, 1, 2)));

/* Requires a result. On a noisy machine, tries a few times for a stable one. */
const json_t *measuring_done(const char *job_format, ...) __attribute__((format(printf, 1, 2)));

/* Requires an error with this code, whose detail has these words. */
const json_t *measuring_failed(const char *code, const char *words, const char *job_format, ...)
    __attribute__((format(printf, 3, 4)));

double measuring_cycles(const json_t *job);

#define ck_assert_between(value, low, high)                                                        \
    do {                                                                                           \
        const double value_ = (value), low_ = (low), high_ = (high);                               \
        ck_assert_msg(value_ >= low_ && value_ <= high_, "%s is %g, not %g to %g", #value, value_, \
                      low_, high_);                                                                \
    } while (0)
