/* No acknowledged job is lost or repeated, whatever happens to the daemon, its runner or its disk.
 * Usage: mishaps [NUMBER_OF_ONE_MISHAP [SEED]] */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/figure.h"
#include "tests/support/mishap.h"
#include "tests/support/require.h"

enum { ROUNDS = 200 };

static int run(enum mishap mishap, unsigned seed)
{
    struct aftermath aftermath;
    const struct audit *const audit = &aftermath.audit;

    if (!mishap_stage(mishap, ROUNDS, seed, &aftermath)) {
        printf("SKIPPED: this machine cannot stage %s\n", mishap_name(mishap));
        return EXIT_SUCCESS;
    }
    printf("%d rounds of %s in %.0f s: %zu jobs acknowledged in %zu requests; %zu posts unanswered,"
           " %zu refused with 503, %zu replayed; %zu kills within a batch\n",
           ROUNDS, mishap_name(mishap), aftermath.seconds, audit->jobs, audit->requests,
           audit->unanswered, audit->refused, audit->replayed, aftermath.half_batches);
    figure_at_most("acknowledged requests with a lost job", (double)audit->lost, 0, "");
    figure_at_most("with a job that ended twice", (double)audit->repeated, 0, "");
    figure_at_most("with a job that ended wrongly", (double)audit->misjudged, 0, "");
    figure_at_most("requests stored in part, or in spite of 503", (double)audit->stray, 0, "");
    figure_at_most("unexpected or malformed replies", (double)audit->bad_replies, 0, "");
    figure_at_most("failed checks of the database", (double)audit->inconsistent, 0, "");
    if (mishap == MISHAP_FAILING_DISK)
        figure_at_most("slowest 503 to a client that would wait", aftermath.slowest_refusal_s, 1,
                       "s");
    figure_at_most("slowest return to service", aftermath.slowest_recovery_s, 2, "s");
    return figure_exit_status();
}

int main(int argc, char **argv)
{
    const unsigned seed = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 1;
    bool missed = false;

    for (enum mishap mishap = 0; mishap < MISHAP_COUNT; mishap++) {
        int status = 0;

        if (argc > 1 && strtoul(argv[1], NULL, 10) != mishap)
            continue;
        const pid_t pid = fork();
        if (pid == 0)
            return run(mishap, seed);
        REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid, "cannot fork");
        missed |= status != 0;
    }
    return missed ? EXIT_FAILURE : EXIT_SUCCESS;
}
