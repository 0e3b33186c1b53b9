/* Clocks, in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define US_PER_SECOND INT64_C(1000000)

static inline int64_t clock_now_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
}

static inline struct timespec clock_timespec(int64_t us)
{
    return (struct timespec){.tv_sec = us / US_PER_SECOND, .tv_nsec = us % US_PER_SECOND * 1000};
}
