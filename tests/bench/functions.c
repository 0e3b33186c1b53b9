/* Time per call beside Google Benchmark's, on the same object, inputs and core. An argument, such
 * as "dot,gcd", names the kernels to run. */
#include <math.h>
#include <string.h>

#include "daemon/measure/call.h"
#include "daemon/measure/trial.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/figure.h"
#include "tests/support/objects.h"
#include "tests/support/require.h"

/* The clock speed wanders, and a neighbour on the core can halve the speed for a minute. So a round
 * is a run of theirs between two of ours, and is repeated if ours had to drop most samples. Their
 * default is a mean that includes every interrupt, so their time is the median of repetitions that
 * are too short for most to have one. */
enum { ROUNDS = 31, PATIENCE_SECONDS = 300 };
#define THEIR_MEDIAN                                                                               \
    "--benchmark_min_time=0.0002 --benchmark_repetitions=60 --benchmark_report_aggregates_only"

#define TOLERANCE 0.03
#define LIBRARY_TOLERANCE 0.25

enum { PROGRAM_BYTES = 1 << 20 };
enum input { BYTES, FLOATS, TEXT };

static const struct kernel {
    const char *symbol;
    uint32_t count;
    enum input input;
    uint32_t first_size, second_size;
    const char *access; /* of the second buffer; with read_write, it is restored for each call */
    bool is_library;    /* its time is nearly all that of a function that the daemon provides */
} kernels[] = {
    {"dot", 1024, FLOATS, 4096, 4096, "read", false},
    {"distance", 4096, BYTES, 4096, 4096, "read", false},
    {"hash", 16, BYTES, 64, 64, "read", false},
    {"hash", 1 << 18, BYTES, 1 << 18, 64, "read", false},
    {"table_crc", 1024, BYTES, 1024, 1024, "read", false},
    {"gcd", 3, BYTES, 64, 64, "read", false},
    {"fibonacci", 16, BYTES, 64, 64, "read", false},
    {"count_words", 1024, BYTES, 1024, 64, "read", false},
    {"count_words", 16384, BYTES, 16384, 64, "read", false},
    {"distance", 1 << 19, BYTES, 1 << 19, 1 << 19, "read", false},
    {"quicksort", 8192, BYTES, 64, 32768, "read_write", false},
    {"multiply", 32, FLOATS, 4096, 4096, "write", false},
    {"scale", 1024, FLOATS, 4096, 4096, "write", false},
    {"histogram", 16384, BYTES, 16384, 1024, "read_write", false},
    {"quicksort", 1024, BYTES, 64, 4096, "read_write", false},
    {"copy", 24, BYTES, 4096, 4096, "write", true},
    {"copy", 300, BYTES, 4096, 4096, "write", true},
    {"copy", 4096, BYTES, 4096, 4096, "write", true},
    {"copy", 65536, BYTES, 65536, 65536, "write", true},
    {"fill", 100, BYTES, 64, 4096, "write", true},
    {"fill", 4096, BYTES, 64, 4096, "write", true},
    {"fill", 65536, BYTES, 64, 65536, "write", true},
    {"compare", 100, BYTES, 4096, 4096, "read", true},
    {"compare", 4096, BYTES, 4096, 4096, "read", true},
    {"length", 1000, TEXT, 65536, 64, "read", true},
};

struct timing {
    double nanoseconds, seconds;
    bool disturbed;
};

static struct daemon server;

/* Writes the buffer to a file too. Every buffer of one type starts with the same values. */
static json_t *make_buffer(enum input input, uint32_t size, const char *access, const char *name)
{
    static const struct random_values values[] = {
        [BYTES] = {.seed = 1, .bytes = 1, .count = 256},
        [FLOATS] = {.seed = 1, .bytes = 4, VALUES_FLOATING, .width = 1},
        [TEXT] = {.seed = 1, .bytes = 1, .first = 'a', .count = 26},
    };
    uint8_t *const bytes = malloc(size);
    char path[DAEMON_PATH_SIZE];

    snprintf(path, sizeof path, "%s/%s", server.directory, name);
    FILE *const file = fopen(path, "we");
    REQUIRE(bytes && file, "cannot write %s", path);
    mapping_write(&(struct mapping){.random = values[input]}, (struct address_range){0, size}, 0,
                  bytes);
    bytes[size - 1] = input == TEXT ? 0 : bytes[size - 1];
    REQUIRE(fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "cannot write %s", path);

    json_t *const json =
        json_pack("{s{so ss}}", "buffer", "data", hex_base64_json(bytes, size), "access", access);
    free(bytes);
    return json;
}

static struct timing time_ours(json_t *job)
{
    const double start = figure_now_seconds();
    json_t *const done = http_run_job_json(server.http, json_incref(job));
    const double seconds = figure_now_seconds() - start;
    const struct timing timing = {
        json_number_at(done, "result.nanoseconds"), seconds,
        json_number_at(done, "result.validation.dropped") >=
                json_number_at(done, "result.measurements.0.samples") ||
            !strcmp(json_string_value(json_at(done, "result.unstable")) ?: "",
                    trial_doubt_reason(DOUBT_SHARED_CORE))};

    json_decref(done);
    return timing;
}

static struct timing time_theirs(const char *command, const char *way, bool at_defaults)
{
    const double start = figure_now_seconds();
    const struct object output = objects_make(&server, "%s %s %s --benchmark_format=json >$out",
                                              command, way, at_defaults ? "" : THEIR_MEDIAN);
    const double seconds = figure_now_seconds() - start;
    json_t *const json = json_load_file(output.path, 0, NULL);
    const double nanoseconds =
        json_number_at(json, at_defaults ? "benchmarks.0.real_time" : "benchmarks.1.real_time");

    json_decref(json);
    return (struct timing){.nanoseconds = nanoseconds, .seconds = seconds};
}

/* Addresses alone change some of these times by a fifth, so their program has the code, the
 * constants and the buffers where the daemon has them. The caller frees the command. */
static char *prepare_theirs(const struct object *object, const struct object *driver,
                            const struct kernel *kernel)
{
    const struct object program = objects_make(
        &server,
        "objcopy --redefine-sym KERNEL=%s %s $out.a.o && cp %s $out.b.o && echo 'SECTIONS {"
        " .timed %#llx : { *.b.o(.text*) } .constants ALIGN(4096) : { *.b.o(.rodata*) } }"
        " INSERT AFTER .bss' >$out.ld && g++ -no-pie -Wl,-Ttext-segment=%#llx,-T,$out.ld $out.a.o "
        "$out.b.o -lbenchmark -o $out",
        kernel->symbol, driver->path, object->path, IMAGE_ADDRESS,
        IMAGE_CALLER_ADDRESS - PROGRAM_BYTES);
    struct argument buffers[] = {
        {ARGUMENT_BUFFER, .buffer = {.size = kernel->first_size, .alignment = 1}},
        {ARGUMENT_BUFFER, .buffer = {.size = kernel->second_size, .alignment = 1}}};
    struct argument_place places[LIMIT_ARGUMENTS];
    char *command;

    call_place_arguments(&(struct argument_list){.items = buffers, .count = 2}, places);
    REQUIRE(asprintf(&command, "cd %s && taskset -c %s %s first %lx second %lx %u",
                     server.directory, api_one_cpu(), program.path, places[0].value,
                     places[1].value, kernel->count) > 0,
            "out of memory");
    return command;
}

struct comparison {
    double apart;  /* our time over theirs, less one */
    double spread; /* of theirs between processes: the interquartile range over the median */
    double nanoseconds, seconds;
};

static struct comparison run_rounds(json_t *job, const char *command, const char *way)
{
    const double deadline = figure_now_seconds() + PATIENCE_SECONDS;
    double ratios[ROUNDS], ours[ROUNDS], theirs[ROUNDS], seconds[ROUNDS];
    size_t rounds = 0;

    for (struct timing before = time_ours(job), after; rounds < ROUNDS; before = after) {
        REQUIRE(figure_now_seconds() < deadline, "the core is never quiet");
        theirs[rounds] = time_theirs(command, way, false).nanoseconds;
        after = time_ours(job);
        ours[rounds] = (before.nanoseconds + after.nanoseconds) / 2;
        ratios[rounds] = ours[rounds] / theirs[rounds];
        seconds[rounds] = after.seconds;
        rounds += !before.disturbed && !after.disturbed;
    }
    const double their_median = figure_median(theirs, ROUNDS); /* which sorts them */
    return (struct comparison){figure_median(ratios, ROUNDS) - 1,
                               (theirs[3 * ROUNDS / 4] - theirs[ROUNDS / 4]) / their_median,
                               figure_median(ours, ROUNDS), figure_median(seconds, ROUNDS)};
}

struct outcome {
    double apart, run_time_ratio;
};

static struct outcome compare(const struct object *object, const struct object *driver,
                              const struct kernel *kernel)
{
    char *const command = prepare_theirs(object, driver, kernel);
    json_t *const job = objects_job(object, kernel->symbol, "");
    const bool restores = !strcmp(kernel->access, "read_write");
    const char *const way = restores ? "restore" : "repeat";

    json_object_set_new(
        job, "args",
        json_pack("[oo{sI}]", make_buffer(kernel->input, kernel->first_size, "read", "first"),
                  make_buffer(kernel->input, kernel->second_size, kernel->access, "second"), "int",
                  (json_int_t)kernel->count));
    const struct comparison plain = run_rounds(job, command, way);
    const struct timing usual = time_theirs(command, way, true);
    const bool close = fabs(plain.apart) <= (kernel->is_library ? LIBRARY_TOLERANCE : TOLERANCE);
    const struct outcome outcome = {plain.apart, usual.seconds / plain.seconds};

    printf("%-12s %7u  %10.2f  %+6.1f%%  %11.1f%%  %10.2f  %6.1f  %5.0fx", kernel->symbol,
           kernel->count, plain.nanoseconds, 100 * plain.apart, 100 * plain.spread,
           usual.nanoseconds, 1e3 * plain.seconds, outcome.run_time_ratio);
    /* Shows how much of a miss is their loop's. */
    if (!close && !restores)
        printf("  %+.1f%% from eight calls a turn", 100 * run_rounds(job, command, "unroll").apart);
    printf("\n");
    fflush(stdout);
    json_decref(job);
    free(command);
    return outcome;
}

static void check_refusals(const struct object *sound)
{
    const struct {
        struct object object;
        const char *words;
    } files[] = {
        {objects_make(&server, "head -c 1000 %s >$out", sound->path), "truncated"},
        {objects_make(&server, "echo 'int f(){return 1;}' | gcc -m32 -xc -c - -o $out"), "32-bit"},
        {objects_make(
             &server,
             "echo 'int f(){return 1;}' | clang-14 -target aarch64-linux -xc -c - -o $out"),
         "AArch64"},
        {objects_compile(&server, "gcc -flto", "timed.c"), "LTO bitcode"},
        {objects_compile(&server, "clang-14 -flto", "timed.c"), "LLVM bitcode"},
    };
    size_t named = 0;

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        json_t *const job = http_run_job_json(server.http, objects_job(&files[i].object, "f", ""));

        named += !strcmp(json_text_at(job, "error.code"), "invalid_object") &&
                 strstr(json_text_at(job, "error.detail"), files[i].words);
        json_decref(job);
    }
    figure_share("unusable objects whose error says what they are", named, COUNT_OF(files), 100);
}

int main(int argc, char **argv)
{
    double worst = NAN, worst_library = NAN, least_ratio = INFINITY;

    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    const struct object object =
        objects_compile(&server, "gcc -O3 -march=native -falign-functions=64", "timed.c");
    const struct object driver = objects_compile(&server, "g++ -O2 -march=native", "yardstick.cpp");

    printf("%-12s %7s  %10s  %7s  %12s  %10s  %6s  %6s\n", "kernel", "count", "our ns", "apart",
           "their spread", "by default", "our ms", "sooner");
    for (const struct kernel *kernel = kernels; kernel < kernels + COUNT_OF(kernels); kernel++) {
        double *const worst_of_kind = kernel->is_library ? &worst_library : &worst;

        if (argc > 1 && !strstr(argv[1], kernel->symbol))
            continue;
        const struct outcome outcome = compare(&object, &driver, kernel);
        *worst_of_kind = fmax(*worst_of_kind, fabs(outcome.apart));
        least_ratio = fmin(least_ratio, outcome.run_time_ratio);
    }
    if (!isnan(worst))
        figure_at_most("time per call, furthest from Google Benchmark's", 100 * worst,
                       100 * TOLERANCE, "%");
    if (!isnan(worst_library))
        figure_at_most("the same for our memcpy and its kin against glibc's", 100 * worst_library,
                       100 * LIBRARY_TOLERANCE, "%");
    figure_at_least("its run time over ours, at the least", least_ratio, 20, "x");
    check_refusals(&object);
    daemon_stop(&server);
    return figure_exit_status();
}
