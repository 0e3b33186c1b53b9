/* Random bytes end as a result or a typed error, and leave nothing behind in the daemon. */
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/figure.h"
#include "tests/support/scramble.h"

enum {
    BATCH_JOBS = 5000,
    BYTE_BATCHES = 20,
    INSTRUCTION_BATCHES = 2,
    WARM_BATCHES = 6, /* after which the database's caches are full */
    SETTLE_US = 200000,
};

static struct footprint settled_footprint(const struct daemon *daemon)
{
    usleep(SETTLE_US);
    return daemon_footprint(daemon);
}

static void report(const char *what, size_t count, json_t *tally, double start)
{
    printf("%zu snippets of %s in %.0f s: ", count, what, figure_now_seconds() - start);
    json_dumpf(tally, stdout, JSON_SORT_KEYS);
    putchar('\n');
    figure_at_most("ended as internal", (double)scramble_count(tally, "internal"), 0, "");
    json_object_clear(tally);
}

int main(void)
{
    struct daemon daemon;
    struct footprint warm = {0};
    json_t *const tally = json_object();
    unsigned seed = 1;

    daemon_start(&daemon, ARGS("--cpus", api_one_cpu()));
    double start = figure_now_seconds();
    for (int i = 0; i < INSTRUCTION_BATCHES; i++)
        scramble_run(daemon.http, SCRAMBLE_INSTRUCTIONS, BATCH_JOBS, &seed, tally);
    report("random instructions", (size_t)INSTRUCTION_BATCHES * BATCH_JOBS, tally, start);

    start = figure_now_seconds();
    for (int i = 0; i < BYTE_BATCHES; i++) {
        if (i == WARM_BATCHES)
            warm = settled_footprint(&daemon);
        scramble_run(daemon.http, SCRAMBLE_BYTES, BATCH_JOBS, &seed, tally);
    }
    report("random bytes", (size_t)BYTE_BATCHES * BATCH_JOBS, tally, start);

    const struct footprint last = settled_footprint(&daemon);
    printf("Growth over the last %d, from %ld processes, %ld threads, %ld descriptors, %ld KiB:\n",
           (BYTE_BATCHES - WARM_BATCHES) * BATCH_JOBS, warm.processes, warm.threads,
           warm.descriptors, warm.heap_kib);
    figure_at_most("processes", (double)(last.processes - warm.processes), 0, "");
    figure_at_most("threads", (double)(last.threads - warm.threads), 0, "");
    figure_at_most("descriptors", (double)(last.descriptors - warm.descriptors), 0, "");
    figure_at_most("the runner's memory", (double)(last.runner_kib - warm.runner_kib), 0, "KiB");
    /* The smallest allocation that each job could leak would come to 2,187 KiB. */
    figure_at_most("the daemon's memory", (double)(last.heap_kib - warm.heap_kib), 2048, "KiB");
    daemon_stop(&daemon);
    json_decref(tally);
    return figure_exit_status();
}
