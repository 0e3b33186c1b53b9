#include "tests/support/figure.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/require.h"

static bool missed;

double figure_now_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

enum { TICK_US = 20000 };

/* A longer gap between two readings is no mere wait for a core. */
static const double PAUSE_SECONDS = 0.5;

static void *keep_ticking(void *unused)
{
    for (;;) {
        usleep(TICK_US);
        figure_awake_seconds();
    }
    return unused;
}

double figure_awake_seconds(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double last, awake;
    pthread_t ticker;

    pthread_mutex_lock(&lock);
    const double now = figure_now_seconds();
    if (last == 0)
        REQUIRE(pthread_create(&ticker, NULL, keep_ticking, NULL) == 0, "cannot start a thread");
    else if (now - last < PAUSE_SECONDS)
        awake += now - last;
    last = now;

    const double reading = awake;
    pthread_mutex_unlock(&lock);
    return reading;
}

static int by_value(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;

    return (first > second) - (first < second);
}

double figure_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

bool figure_cycles_agree(double a, double b)
{
    return fabs(a - b) <= 0.02 * fmax(fmin(a, b), 1);
}

static void print(const char *name, double value, const char *relation, double target,
                  const char *unit, bool met)
{
    printf("%-4s %-62s %9.2f %-3s (%s %g)\n", met ? "ok" : "MISS", name, value, unit, relation,
           target);
    fflush(stdout);
    missed |= !met;
}

void figure_at_least(const char *name, double value, double target, const char *unit)
{
    print(name, value, "at least", target, unit, value >= target);
}

void figure_at_most(const char *name, double value, double target, const char *unit)
{
    print(name, value, "at most", target, unit, value <= target);
}

void figure_share(const char *name, size_t part, size_t whole, double target_percent)
{
    char counted[160];

    snprintf(counted, sizeof counted, "%s, %zu of %zu", name, part, whole);
    figure_at_least(counted, whole ? 100.0 * (double)part / (double)whole : 0, target_percent, "%");
}

int figure_exit_status(void)
{
    return missed ? EXIT_FAILURE : EXIT_SUCCESS;
}

FILE *figure_open_sample(const char *name)
{
    const char *const folder = getenv("SAMPLES");
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", folder ? folder : "../shared/samples", name);
    FILE *const file = fopen(path, "re");
    if (!file)
        printf("SKIPPED: there is no %s; set SAMPLES to the folder that has it\n", path);
    return file;
}
