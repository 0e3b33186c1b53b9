/* Published latencies and throughputs, as instruction jobs. */
#include "tests/support/daemon.h"
#include "tests/support/figure.h"
#include "tests/support/published.h"

#include <math.h>

int main(void)
{
    static struct published_row rows[MAX_PUBLISHED_ROWS];
    const size_t count = published_read(rows);
    struct daemon daemon;
    size_t right = 0;

    if (!count)
        return 0;
    daemon_start(&daemon, NULL);
    for (const struct published_row *row = rows; row < rows + count; row++) {
        json_t *const job = http_run_job_json(
            daemon.http, json_pack("{ss ss}", "instruction", row->instruction, "mode", row->mode));
        const double cycles = json_number_value(json_at(job, "result.measurements.0.per_snippet"));
        const bool agrees = fabs(cycles - row->cycles) <= 0.02 * fmax(row->cycles, 1);

        right += agrees;
        if (!agrees)
            printf("     %s of %s: %.3f, published %.3f\n", row->mode, row->instruction, cycles,
                   row->cycles);
        json_decref(job);
    }
    daemon_stop(&daemon);
    figure_share("published latencies and throughputs within 2% or 0.02 cycles", right, count, 97);
    return figure_exit_status();
}
