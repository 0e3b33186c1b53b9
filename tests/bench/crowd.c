/* /healthz among clients that wait, trickle and hang up. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/crowd.h"
#include "tests/support/figure.h"

enum { CLIENTS = 500, PROBES = 1000, SETTLE_US = 200000 };

/* There, the time would include the client's own wait behind the job that holds the worker. */
static void leave_the_worker(void)
{
    cpu_set_t cpus;

    sched_getaffinity(0, sizeof cpus, &cpus);
    CPU_CLR(strtoul(api_one_cpu(), NULL, 10), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

int main(void)
{
    struct daemon daemon;
    struct footprint after[2];

    daemon_start(&daemon, ARGS("--cpus", api_one_cpu()));
    leave_the_worker();
    for (size_t i = 0; i < 2; i++) {
        const struct crowd_report report = crowd_run(&daemon, CLIENTS, PROBES);

        printf("%d waiting and %d slow clients, and %zu that hung up: /healthz takes %.2f ms\n",
               CLIENTS, CLIENTS, report.hang_ups, report.median_ms);
        figure_at_most("the slowest of 1,000, with connecting", report.slowest_ms, 10, "ms");
        figure_share("waiting clients answered", report.waiters_answered, CLIENTS, 100);
        figure_share("slow clients answered", report.slow_answered, CLIENTS, 100);
        usleep(SETTLE_US);
        after[i] = daemon_footprint(&daemon);
    }
    printf("The daemon's peak memory: %.0f MB\n", (double)daemon_peak_rss_bytes(&daemon) / 1e6);
    figure_at_most("threads that the second crowd left",
                   (double)(after[1].threads - after[0].threads), 0, "");
    /* Not all descriptors: SQLite keeps for reuse as many as it ever had readers at once. */
    figure_at_most("sockets that it left", (double)(after[1].sockets - after[0].sockets), 0, "");
    daemon_stop(&daemon);
    return figure_exit_status();
}
