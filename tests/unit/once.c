/* Running a snippet once, and the mappings that it can be given. */
#include "daemon/measure/once.h"

#include <sched.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/suite.h"

#define AT 0x40000000ULL

static bool run(const char *hex, const struct mapping *mapping, struct once_outcome *out,
                struct error *err)
{
    const struct address_range range = {mapping->address, mapping->size};
    struct snippet snippet = {.controls.timeout_ms = 10000};
    struct station *const station = station_create(sched_getcpu(), err);

    ck_assert_msg(station, "%s", err->message);
    ck_assert(hex_parse_bytes(hex, &snippet.code, err) && snippet_add_mapping(&snippet, mapping));
    const bool ok = once_run(
        station, &(struct once_request){.snippet = &snippet, .ranges = &range, .range_count = 1},
        &(struct run_control){.cancel_fd = -1}, out, err);
    snippet_free(&snippet);
    station_destroy(station);
    return ok;
}

START_TEST(runs_exactly_once_and_gives_back_registers_and_memory)
{
    uint8_t pattern[] = {5, 6, 7};
    const struct mapping mapping = {
        AT, 7, MAPPING_WRITE, {pattern, sizeof pattern}, .repeats = true};
    struct once_outcome out;
    struct error err;

    /* mov rdx, [rbx]; inc byte ptr [AT]; mov eax, 42; movd xmm0, eax */
    ck_assert_msg(run("488b13 fe042500000040 b82a000000 660f6ec0", &mapping, &out, &err), "%s",
                  err.message);
    ck_assert_uint_eq(out.state.general.registers[RAX], 42);
    ck_assert_uint_eq(out.state.xmm0[0], 42);
    ck_assert_uint_eq(out.memory.size, 7);
    ck_assert_mem_eq(out.memory.data, "\6\6\7\5\6\7\5", 7);
    once_free(&out);
}
END_TEST

START_TEST(a_read_only_mapping_cannot_be_written)
{
    const struct mapping mapping = {AT, 8, .access = MAPPING_READ};
    struct once_outcome out;
    struct error err;

    ck_assert(!run("fe042500000040", &mapping, &out, &err));
    ck_assert_int_eq(err.code, ERROR_MEMORY_FAULT);
    ck_assert_uint_eq(err.address, AT);
    once_free(&out);
}
END_TEST

START_TEST(any_part_of_a_pattern_is_that_part_of_the_whole)
{
    uint8_t pattern[200], part[1000];
    unsigned seed = 1;

    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)i;
    for (int round = 0; round < 5000; round++) {
        const size_t period = 1 + rand_r(&seed) % sizeof pattern;
        const struct mapping mapping = {
            AT, 2000, MAPPING_WRITE, {pattern, period}, .repeats = true};
        const struct address_range range = {AT + rand_r(&seed) % 1000, rand_r(&seed) % 999};
        bool same = true;

        memset(part, 0xff, sizeof part);
        mapping_write(&mapping, range, 0, part);
        for (size_t i = 0; i < range.size; i++)
            same &= part[i] == (range.address - AT + i) % period;
        ck_assert(same && part[range.size] == 0xff);
    }
}
END_TEST

/* Each of sixteen values is as frequent as the others, in even and odd places, and none repeats
 * the round before more often than by chance. */
START_TEST(random_values_are_uniform_and_new_in_each_round)
{
    enum { VALUES = 16 * 1024 + 3, BINS = 16 };
    static const struct random_values kinds[] = {
        {.bytes = 1, .count = 256},
        {.bytes = 1, .first = 3, .count = BINS},
        {.bytes = 4, .first = 3, .count = BINS},
        {.bytes = 4, VALUES_FLOATING, .low = 3, .width = BINS},
        {.bytes = 8, VALUES_FLOATING, .low = 3, .width = BINS},
    };
    const struct mapping mapping = {.random = kinds[_i]};
    const size_t bytes = kinds[_i].bytes;
    static uint8_t rounds[2][8 * VALUES + 1];
    int counts[2][BINS] = {0}, repeats = 0;

    for (size_t round = 0; round < 2; round++)
        mapping_write(&mapping, (struct address_range){0, bytes * VALUES}, round, rounds[round]);
    for (size_t i = 0; i < VALUES; i++) {
        union {
            uint32_t integer;
            float narrow;
            double wide;
        } value = {0};

        memcpy(&value, &rounds[0][i * bytes], bytes);
        const double number = kinds[_i].class != VALUES_FLOATING ? value.integer
                              : bytes == 4                       ? value.narrow
                                                                 : value.wide;
        ck_assert(kinds[_i].count == 256 || (number >= 3 && number <= 3 + BINS));
        counts[i % 2][(int)number % BINS]++;
        repeats += !memcmp(&rounds[0][i * bytes], &rounds[1][i * bytes], bytes);
    }
    for (size_t place = 0; place < 2; place++)
        for (size_t bin = 0; bin < BINS; bin++)
            ck_assert_double_eq_tol(counts[place][bin], VALUES / 2.0 / BINS, 100);
    ck_assert_int_lt(repeats, VALUES / BINS + 150);
    ck_assert_uint_eq(rounds[0][bytes * VALUES], 0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("once", &tests);

    tcase_add_test(tests, runs_exactly_once_and_gives_back_registers_and_memory);
    tcase_add_test(tests, a_read_only_mapping_cannot_be_written);
    tcase_add_test(tests, any_part_of_a_pattern_is_that_part_of_the_whole);
    tcase_add_loop_test(tests, random_values_are_uniform_and_new_in_each_round, 0, 5);
    return suite;
}
