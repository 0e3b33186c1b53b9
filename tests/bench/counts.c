/* Mode count: is it what callgrind counts, is it right where callgrind cannot run, and how fast? */
#include <inttypes.h>
#include <string.h>

#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "tests/support/counted.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { SIZE = 3001, STEPPED_SIZE = 301, LONG_CALL_INSTRUCTIONS = 200000000, RUNS = 3 };

/* Where the program is linked. Its libraries' addresses, as callgrind gives them, are lower. */
enum { PROGRAM_ADDRESS = 0x10000000, PROGRAM_BYTES = 1 << 20 };

static struct daemon server;

/* A program that calls the kernel with its argument. */
static struct object link_program(const struct object *kernels, const char *symbol)
{
    return objects_make(
        &server,
        "echo 'long %s(long), atol(const char *); int main(int count, char **words) "
        "{ %s(atol(words[1])); }' | gcc -no-pie -Wl,-Ttext-segment=%#x,-z,now -x c "
        "- -x none %s -o $out",
        symbol, symbol, PROGRAM_ADDRESS, kernels->path);
}

static struct object run_callgrind(const struct object *program, long size, const char *options)
{
    return objects_make(
        &server,
        "valgrind -q --tool=callgrind --dump-instr=yes %s --callgrind-out-file=$out "
        "%s %ld",
        options, program->path, size);
}

/* The executions of the instruction at each byte of the program. The caller frees them. */
static uint64_t *read_profile(const struct object *profile)
{
    uint64_t *const counts = calloc(PROGRAM_BYTES, sizeof *counts);
    FILE *const file = fopen(profile->path, "re");
    char line[4096];
    bool inclusive = false;

    REQUIRE(counts && file, "cannot read %s", profile->path);
    while (fgets(line, sizeof line, file)) {
        uint64_t address, count;

        if (!inclusive && sscanf(line, "0x%" SCNx64 " %" SCNu64, &address, &count) == 2 &&
            address - PROGRAM_ADDRESS < PROGRAM_BYTES)
            counts[address - PROGRAM_ADDRESS] += count;
        inclusive = strncmp(line, "calls=", strlen("calls=")) == 0;
    }
    fclose(file);
    return counts;
}

/* [offset, size] by the name of each function of the program that the kernels' object defines. */
static json_t *read_symbols(const struct object *program, const struct object *kernels)
{
    const struct object list = objects_make(
        &server, "nm -j --defined-only %s > $out.names; nm -S %s | grep -wFf $out.names > $out",
        kernels->path, program->path);
    FILE *const file = fopen(list.path, "re");
    json_t *const symbols = json_object();
    char line[512], name[256], kind;
    json_int_t address, size;

    REQUIRE(file, "cannot read %s", list.path);
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%llx %llx %c %255s", &address, &size, &kind, name) == 4 &&
            strchr("tT", kind))
            json_object_set_new(symbols, name, json_pack("[II]", address - PROGRAM_ADDRESS, size));
    fclose(file);
    return symbols;
}

struct agreement {
    size_t kernels, functions, equal_functions, instructions, repeated;
};

/* callgrind counts each turn of a rep. */
static bool is_equal(const json_t *job, const char *symbol, const uint64_t *theirs, size_t size,
                     struct agreement *sum)
{
    uint64_t *const ours = calloc(size, sizeof *ours);
    const json_t *instruction;
    size_t i;

    json_array_foreach (json_at(job, "result.counts.instructions"), i, instruction) {
        const size_t offset = (size_t)json_number_at(instruction, "offset");
        const uint64_t count = (uint64_t)json_number_at(instruction, "count");

        if (!count || strcmp(json_text_at(instruction, "symbol"), symbol) != 0)
            continue;
        const bool repeats = strncmp(json_text_at(instruction, "text"), "rep", strlen("rep")) == 0;
        REQUIRE(offset < size, "%s has no offset %zu", symbol, offset);
        ours[offset] = repeats ? theirs[offset] : count;
        *(repeats ? &sum->repeated : &sum->instructions) += 1;
    }
    const bool equal = memcmp(ours, theirs, size * sizeof *ours) == 0;
    free(ours);
    return equal;
}

static void compare_kernel(const char *compiler, const struct object *kernels, const char *kernel,
                           struct agreement *sum)
{
    const struct object program = link_program(kernels, kernel);
    const struct object profile =
        run_callgrind(&program, SIZE, "--dump-line=no --compress-pos=no --skip-plt=no");
    uint64_t *const theirs = read_profile(&profile);
    json_t *const symbols = read_symbols(&program, kernels);
    json_t *const job = counted_run(server.http, kernels, kernel, SIZE);
    const char *symbol;
    const json_t *range;

    REQUIRE(json_object_get(symbols, kernel), "the program lacks %s", kernel);
    json_object_foreach (symbols, symbol, range) {
        const bool equal = is_equal(job, symbol, theirs + (size_t)json_number_at(range, "0"),
                                    (size_t)json_number_at(range, "1"), sum);

        if (equal && !counted_total_of(json_at(job, "result.counts"), symbol))
            continue;
        sum->functions++;
        sum->equal_functions += equal;
        if (!equal)
            printf("     %s, %s: %s differs\n", compiler, kernel, symbol);
    }
    sum->kernels++;
    json_decref(job);
    json_decref(symbols);
    free(theirs);
}

static void compare_with_callgrind(void)
{
    static const char *const compilers[] = {"gcc -O2", "clang -O2", "gcc -O0",
                                            "clang -O3 -march=x86-64-v2 -fno-pic"};
    struct agreement sum = {0};

    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        const struct object kernels = objects_compile(&server, compilers[i], "counted.c");

        for (const char *const *kernel = counted_kernels; *kernel; kernel++)
            compare_kernel(compilers[i], &kernels, *kernel, &sum);
    }
    printf("     %zu builds of kernels: %zu instructions compared, and %zu with rep left out\n",
           sum.kernels, sum.instructions, sum.repeated);
    figure_share("functions whose every count equals callgrind's", sum.equal_functions,
                 sum.functions, 100);
}

/* A difference from single-stepping aborts. */
static size_t step_and_count_masked(const struct object *kernels, const char *kernel)
{
    json_t *const job = counted_run(server.http, kernels, kernel, STEPPED_SIZE);
    const json_t *instruction;
    size_t i, partial = 0;

    counted_require_as_stepped(job, kernels, kernel, STEPPED_SIZE);
    json_array_foreach (json_at(job, "result.counts.instructions"), i, instruction)
        partial += !json_equal(json_at(instruction, "active_lanes"),
                               json_at(instruction, "available_lanes"));
    json_decref(job);
    return partial;
}

static void compare_avx512_with_stepping(void)
{
    static const char *const compilers[] = {
        "gcc -O3 -march=skylake-avx512 -mprefer-vector-width=512",
        "clang -O3 -march=skylake-avx512 -mprefer-vector-width=512"};
    size_t partial = 0;

    if (isa_missing_extension(ZYDIS_ISA_SET_AVX512BW_128)) {
        puts("     AVX-512 is not checked: this CPU lacks it");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        const struct object kernels = objects_compile(&server, compilers[i], "counted.c");

        partial += step_and_count_masked(&kernels, "masked");
        for (const char *const *kernel = counted_kernels; *kernel; kernel++)
            partial += step_and_count_masked(&kernels, *kernel);
    }
    figure_at_least("AVX-512 counts and lanes equal single-stepping's; partly masked among them",
                    (double)partial, 6, " instructions");
}

static uint64_t count_total(const struct object *kernels, const char *kernel, long size)
{
    json_t *const job = counted_run(server.http, kernels, kernel, size);
    const uint64_t total = (uint64_t)json_number_at(job, "result.counts.total");

    json_decref(job);
    return total;
}

/* Ours is the whole job, from the upload to the parsed reply. */
static void compare_speed(const char *kernel, long trial_size)
{
    const struct object kernels = objects_compile(&server, "gcc -O2", "counted.c");
    const struct object program = link_program(&kernels, kernel);
    const long size = (long)((double)trial_size * LONG_CALL_INSTRUCTIONS /
                             (double)count_total(&kernels, kernel, trial_size));
    double ours[RUNS], theirs[RUNS];
    uint64_t total = 0;
    char name[128];

    for (int run = 0; run < RUNS; run++) {
        const double start = figure_now_seconds();
        total = count_total(&kernels, kernel, size);
        ours[run] = figure_now_seconds() - start;
        run_callgrind(&program, size, "");
        theirs[run] = figure_now_seconds() - start - ours[run];
    }
    const double our_seconds = figure_median(ours, RUNS),
                 their_seconds = figure_median(theirs, RUNS);
    snprintf(name, sizeof name, "%s, %.0f million instructions: %.3f s against callgrind's %.2f s",
             kernel, (double)total / 1e6, our_seconds, their_seconds);
    figure_at_least(name, their_seconds / our_seconds, 5, "x");
}

int main(void)
{
    daemon_start(&server, NULL);
    compare_with_callgrind();
    compare_avx512_with_stepping();
    compare_speed("mixture", 50);
    compare_speed("pointers", 100000);
    compare_speed("streaming", 50);
    daemon_stop(&server);
    return figure_exit_status();
}
