#include "daemon/measure/consensus.h"

#include <stdlib.h>
#include <time.h>

#include "proto/macros.h"

#define STABLE_RANGE 0.02

enum {
    MAX_RUNS = 5,
    BUDGET_MS = 18,
    /* Most comparisons are decided by this many rounds of one process each. */
    QUICK_ROUNDS = 18,
    /* Buffers that fill much of L2 conflict in it by chance, so they get more time. */
    LARGE_BYTES = 512 << 10,
    LARGE_RUNS = 3,
    LARGE_BUDGET_MS = 1000,
};

static double now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool has_large_buffers(const struct snippet *snippet)
{
    uint64_t size = 0;

    for (size_t i = 0; i < snippet->mapping_count; i++)
        size += snippet->mappings[i].repeats ? snippet->mappings[i].size : 0;
    return size >= LARGE_BYTES;
}

static bool wants_another(const struct snippet *snippet, size_t count, double spent_ms)
{
    const double after_next_ms = spent_ms / (double)count * (double)(count + 1);
    const uint32_t round = snippet->controls.round;

    if (snippet->controls.samples || (round && round <= QUICK_ROUNDS) || count == MAX_RUNS)
        return false;
    return after_next_ms <
           (count < LARGE_RUNS && has_large_buffers(snippet) ? LARGE_BUDGET_MS : BUDGET_MS);
}

static double cycles_of(const struct result *result)
{
    return result->measurements[0].per_snippet;
}

/* The stable ones first. */
static int by_cycles(const void *a, const void *b)
{
    const struct result *const first = a, *const second = b;

    if (first->stable != second->stable)
        return second->stable - first->stable;
    return (cycles_of(first) > cycles_of(second)) - (cycles_of(first) < cycles_of(second));
}

/* Moves the middle one to out. A run that was disturbed counts only if all were. */
static bool conclude(struct result *runs, size_t count, struct result *out)
{
    size_t kept = 1;

    qsort(runs, count, sizeof *runs, by_cycles);
    while (kept < count && runs[kept].stable == runs[0].stable)
        kept++;
    const double least = cycles_of(&runs[0]), most = cycles_of(&runs[kept - 1]);

    *out = runs[(kept - 1) / 2];
    runs[(kept - 1) / 2] = (struct result){0};
    out->measurements[0].low = MIN_OF(out->measurements[0].low, least);
    out->measurements[0].high = MAX_OF(out->measurements[0].high, most);
    if (out->stable && (2 * kept < count || most - least > STABLE_RANGE * cycles_of(out))) {
        out->stable = false;
        if (json_object_set_new(out->details, "unstable",
                                json_string("its time differs from one process to the next")))
            return false;
    }
    return !json_object_set_new(json_object_get(out->details, "method"), "processes",
                                json_integer((json_int_t)count));
}

bool consensus_measure(struct station *station, const struct snippet *snippet,
                       const struct counter_request *counters, const struct run_control *control,
                       struct result *out, struct error *err)
{
    struct result runs[MAX_RUNS] = {0};
    const double start_ms = now_ms();
    struct snippet varied = *snippet;
    size_t count = 0;
    bool ok;

    /* A core deals operations to its ports in turn, and a tight loop can keep the deal that it
     * started with, good or bad. So each process enters the call after another number of them. */
    do {
        varied.lead_in = (uint8_t)((count + snippet->controls.round) % MAX_RUNS);
        ok = measure_snippet(station, &varied, counters, control, &runs[count++], err);
    } while (ok && wants_another(snippet, count, now_ms() - start_ms));
    ok = ok && (conclude(runs, count, out) || error_out_of_memory(err));
    for (size_t i = 0; i < count; i++)
        result_free(&runs[i]);
    return ok;
}
