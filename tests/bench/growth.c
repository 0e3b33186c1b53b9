/* Each feature through curl and the client, on a job and on one of ten times its size: neither CPU
 * time nor peak memory may grow faster than the job. Past a limit, the refusal must be quick.
 *
 * An argument runs only the groups whose first row starts with it. web.c times the page. */
#include <Zydis/Zydis.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/macros.h"
#include "tests/support/blocks.h"
#include "tests/support/client.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { SCALE = 10, MOST_GROWTH = 15, REFUSAL_SECONDS = 2 };

/* A smaller cost is mostly noise, and counts as this. */
static const double LEAST_SECONDS = 0.05, LEAST_MB = 5;

/* The commands are for bash, with $n and the functions of growth.sh. Only run is measured. A row
 * without a size goes on with the database and the size of the one before. Batches fix their
 * samples, since the wait for a quiet core would otherwise decide their time. */
static const struct feature {
    const char *name;
    long size;
    const char *prepare, *run;
} features[] = {
    {"hex", 20000, "hex $n", "snipbench run code.hex"},
    {" decode", 0, "", "snipbench run code.hex --mode decode"},
    {" count", 0, "", "snipbench run code.hex --mode count"},
    {"asm", 15000, "assembly $n", "post 'jobs?wait=600' code.s text/x-asm"},
    {" inspect", 0, "", "snipbench inspect code.s"},
    {"asm with branches", 6000, "branches $n", "snipbench run code.s"},
    {"instruction, samples", 1000, "", "snipbench run --instruction 'adc r64, m64' --samples $n"},
    {"init", 15000, "init $n", "run_json"},
    {"memory, MiB", 25, "regions $n", "run_json"},
    {"buffer, MB", 25, "checksum", "run_object \"arg=buffer:${n}000000&arg=int:64\""},
    {" count over it", 0, "",
     "run_object \"mode=count&arg=buffer:${n}000000:read&arg=int:${n}000000\""},
    {"object, libc's members", 180, "library $n",
     "snipbench run f.o --symbol f --arg int:0 --arg int:0"},
    {" inspect", 0, "", "post inspect f.o application/x-object"},
    {"object, functions", 1500, "functions $n", "run_object"},
    {" count", 0, "", "run_object mode=count | keep_id"},
    {" its listing", 0, "", "snipbench get $(last)"},
    {" callgrind", 0, "", "api jobs/$(last)?format=callgrind"},
    {"queue, JSON", 10000, "named_blocks $n; as_batch", "post batches batch.json | keep_id"},
    {" cancel", 0, "", "snipbench cancel $(last)"},
    {" delete", 0, "", "snipbench delete --all"},
    {"block list", 1000, "block_list $n", "lenient batch blocks.csv --samples 11"},
    {" NDJSON, streamed", 0, "named_blocks $n",
     "submit_lines label.commit=a | keep_id; api batches/$(last)/results"},
    {" analysis", 0, "", "snipbench analyze $(last)"},
    {" compare", 0, "submit_lines 'label.commit=b&wait=600'", "api 'compare?base=a&head=b'"},
    {" as JUnit", 0, "", "lenient compare --stored --base a --head b --junit"},
    {" results", 0, "", "snipbench results --all"},
    {" ndjson", 0, "", "api results?format=ndjson"},
    {" csv", 0, "", "snipbench results --format csv"},
    {" gbench", 0, "", "api results?format=gbench"},
    {" bmf", 0, "", "api results?format=bmf"},
    {" bmf1", 0, "", "api results?format=bmf1"},
    {" github-action", 0, "", "api results?format=github-action"},
    {" exegesis", 0, "", "api results?format=exegesis -o all.yaml"},
    {" import", 0, "", "snipbench import all.yaml"},
    {" backup", 0, "", "snipbench backup -"},
    {" retention", 0, "age_by_two_days", "await_deletion"},
    {"series", 1000, "commits $n; submit_lines wait=600", "api \"series?name=s&limit=$n\""},
    {" by commit", 0, "", "snipbench history s --by commit --limit $n"},
    {"comparison", 50,
     "named_blocks $n; for c in a b; do submit_lines wait=600\\&label.commit=$c; done",
     "lenient compare --base a --head b --threshold 50%"},
    {"sweep, mnemonics", 170, "sweep $n", "post sweeps?wait=600 sweep.json"},
    {" table", 0, "", "snipbench table"},
    {" as CSV, with skipped", 0, "", "api 'instructions?format=csv&skipped=true'"},
    {" diff", 0, "", "api \"instructions/diff?all=true&base=$HOSTNAME&head=$HOSTNAME\""},
};

/* run must fail, with these words. */
static const struct refusal {
    const char *words, *prepare, *run;
} refusals[] = {
    {"16 MiB", "filler 200M ' ' >job.json", "run_json"},
    {"96 MiB", "", "post batches job.json"},
    {"96 MiB", "", "post imports job.json"},
    {"256 MiB", "filler 300M 9 >code.hex", "snipbench run code.hex"},
    {"1 MiB", "filler 15M 9 >code.hex", "snipbench run code.hex"},
    {"4 MiB", "branches 300000", "post 'jobs?wait=600' code.s text/x-asm"},
    {"1 MiB", "", "snipbench run '.fill 15000000, 1, 0x90'"},
    {"10 MiB", "filler 15M x >f.o", "run_object"},
    {"256 MiB", "checksum", "run_object 'arg=buffer:200000000&arg=buffer:200000000'"},
    {"256", "regions 100000", "run_json"},
    {"100000", "commits 1000000", "submit_lines"},
    {"100000", "as_batch", "post batches batch.json"},
    {"100000", "seq 1000000 | sed 's/.*/---\\na: &/' >all.yaml", "post imports all.yaml"},
    {"200000", "", "snipbench run --mode count '.fill 1000000, 1, 0x90'"},
};

struct cost {
    double seconds, mb;
};

static struct daemon server;
static char inputs[PATH_MAX], programs[PATH_MAX];

/* Returns the wait status, and adds the shell's cost. Its output goes to the file "output". */
static int shell(const char *command, long size, struct cost *cost)
{
    struct rusage usage;
    int status = 0;
    json_t *const script = json_sprintf("exec >output 2>&1; . '%s'; PATH='%s':$PATH n=%ld; %s",
                                        inputs, programs, size, command);
    const pid_t pid = client_start(&server, &(struct client_setup){.program = "/bin/bash"},
                                   ARGS("-c", json_string_value(script)));

    REQUIRE(wait4(pid, &status, 0, &usage) == pid, "cannot wait for %s", command);
    json_decref(script);
    cost->seconds += (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                     (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    cost->mb += (double)usage.ru_maxrss / 1e3;
    return status;
}

static void require_success(int status, const char *command)
{
    REQUIRE(status == 0, "%s:\n%.1000s", command, daemon_read_file(&server, "output"));
}

/* The daemon starts anew, so that its peak is this command's. */
static int measure(const char *prepare, const char *run, long size, struct cost *cost)
{
    require_success(shell(prepare, size, &(struct cost){0}), prepare);
    daemon_signal(&server, SIGTERM);
    daemon_launch(&server, ARGS("--keep-days", "1"));
    *cost = (struct cost){.seconds = -daemon_cpu_seconds(&server)};
    const int status = shell(run, size, cost);
    cost->seconds += daemon_cpu_seconds(&server);
    cost->mb += (double)daemon_peak_rss_bytes(&server) / 1e6;
    return status;
}

/* In another process, since a shell's peak memory starts at that of its parent. */
static void write_inputs(void)
{
    const pid_t pid = fork();
    int status = 0;

    if (pid == 0) {
        const json_t *const blocks = blocks_from_binaries(LIMIT_BATCH_JOBS);

        REQUIRE(chdir(server.directory) == 0 && freopen("blocks", "w", stdout), "cannot write");
        /* A prime stride, so that the first few are like the rest. */
        for (size_t i = 0; i < LIMIT_BATCH_JOBS; i++)
            puts(json_string_value(json_array_get(blocks, i * 7919 % LIMIT_BATCH_JOBS)));
        REQUIRE(freopen("mnemonics", "w", stdout), "cannot write");
        for (int i = 0; i < ZYDIS_MNEMONIC_MAX_VALUE; i++)
            puts(ZydisMnemonicGetString(1 + i * 7919 % ZYDIS_MNEMONIC_MAX_VALUE));
        exit(EXIT_SUCCESS);
    }
    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0, "cannot write the inputs");
}

static void measure_group(size_t first, size_t end, long size, struct cost *costs)
{
    daemon_signal(&server, SIGTERM);
    REQUIRE(unlink(server.database) == 0, "cannot remove the database");
    daemon_launch(&server, NULL);
    for (size_t i = first; i < end; i++)
        require_success(measure(features[i].prepare, features[i].run, size, &costs[i]),
                        features[i].run);
}

static void check_growth(size_t first, size_t end, double idle_mb)
{
    struct cost small[COUNT_OF(features)], large[COUNT_OF(features)];
    char line[128];

    measure_group(first, end, features[first].size, small);
    measure_group(first, end, features[first].size * SCALE, large);
    for (size_t i = first; i < end; i++) {
        snprintf(line, sizeof line, "%-24s %6ld %6.2f %6.2f s %5.0f %5.0f MB", features[i].name,
                 features[first].size, small[i].seconds, large[i].seconds, small[i].mb,
                 large[i].mb);
        figure_at_most(line,
                       fmax(large[i].seconds / fmax(small[i].seconds, LEAST_SECONDS),
                            (large[i].mb - idle_mb) / fmax(small[i].mb - idle_mb, LEAST_MB)),
                       MOST_GROWTH, "x");
    }
}

static void check_refusal(const struct refusal *refusal)
{
    struct cost cost;
    char line[128];
    const int status = measure(refusal->prepare, refusal->run, 0, &cost);
    char *const output = daemon_read_file(&server, "output");

    REQUIRE(status != 0 && strstr(output, refusal->words), "%s:\n%.1000s", refusal->run, output);
    free(output);
    snprintf(line, sizeof line, "past %-7s %-40.40s %5.0f MB", refusal->words, refusal->run,
             cost.mb);
    figure_at_most(line, cost.seconds, REFUSAL_SECONDS, "s");
}

int main(int argc, char **argv)
{
    const char *const wanted = argc > 1 ? argv[1] : "";
    struct cost idle;

    REQUIRE(realpath("tests/bench/growth.sh", inputs) && realpath(BUILD_DIR, programs),
            "run this from the top of the tree");
    daemon_start(&server, NULL);
    write_inputs();
    require_success(measure("", "api host", 0, &idle), "api host");
    printf("%-29s %6s %15s %14s\n", "Daemon and caller together", "n", "CPU: n, 10 n",
           "peak: n, 10 n");
    for (size_t first = 0, end = 0; first < COUNT_OF(features); first = end) {
        for (end++; end < COUNT_OF(features) && !features[end].size;)
            end++;
        if (!strncmp(features[first].name, wanted, strlen(wanted)))
            check_growth(first, end, idle.mb);
    }
    for (size_t i = 0; i < COUNT_OF(refusals) && !strncmp("past", wanted, strlen(wanted)); i++)
        check_refusal(&refusals[i]);
    daemon_stop(&server);
    return figure_exit_status();
}
