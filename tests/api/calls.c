/* How a function is called: its arguments, its buffers, what comes back, and what goes wrong. */
#include <float.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/objects.h"
#include "tests/support/suite.h"

static struct object kernels;

static void compile(void)
{
    kernels = objects_compile(&measuring_daemon, "gcc -O2 -fstack-protector-strong", "calling.c");
}

/* The job lasts until the next call. */
static const json_t *call(const char *symbol, const char *args)
{
    static json_t *last;

    json_decref(last);
    return last = http_run_job_json(measuring_daemon.http, objects_job(&kernels, symbol, args));
}

static int64_t returned_integer(const json_t *job)
{
    return (int64_t)strtoull(json_text_at(job, "result.returned.rax"), NULL, 16);
}

static double returned_double(const json_t *job)
{
    const uint64_t bits =
        strtoull(json_text_at(job, "result.returned.xmm0") + strlen("0x") + 16, NULL, 16);
    double value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

START_TEST(arguments_arrive_in_registers_and_on_the_stack)
{
    const json_t *const job = call(
        "many", "int:1 double:0.5 int:-2 float:0.25 int:0x100000000 int:4 int:5 buffer:2:fill=0607 "
                "int:8 double:1 double:2 double:3 double:4 double:5 double:6 float:7 int:-9 "
                "double:8");
    const double integers = 1 - 2 * 2 + 3 * 0x1p32 + 4 * 4 + 5 * 5 + 6 * 7 + 7 * 8 - 8 * 9;
    const double reals = 0.5 + 2 * 0.25 + 3 + 4 * 2 + 5 * 3 + 6 * 4 + 7 * 5 + 8 * 6 + 9 * 7 + 80;

    ck_assert_double_eq(returned_double(job), integers + reals);
    ck_assert_str_eq(json_text_at(job, "result.summary.arguments.7.register"), "r9");
    ck_assert_str_eq(json_text_at(job, "result.summary.arguments.14.register"), "xmm7");
    ck_assert_int_eq(json_number_at(job, "result.summary.arguments.8.stack_offset"), 8);
    ck_assert_int_eq(json_number_at(job, "result.summary.arguments.17.stack_offset"), 32);
}
END_TEST

START_TEST(the_rest_of_the_calling_convention_holds)
{
    ck_assert_double_eq(returned_double(call("variadic", "int:2 double:1.5 double:2.25")), 3.75);
    ck_assert_int_eq(returned_integer(call("stack_misalignment", "")), 0);
    ck_assert_str_eq(json_text_at(call("extended", "double:0.5"), "result.returned.st0"),
                     "0x3fff8000000000000000");
    ck_assert_int_eq(returned_integer(call("descend", "int:7000")), 7000);
    ck_assert_int_eq(returned_integer(call("careless", "buffer:1:read:fill=07")), 7);
}
END_TEST

static void expect_double(const json_t *job, double given)
{
    ck_assert_double_eq(json_number_at(job, "job.args.1.double"), given);
    ck_assert_double_eq(returned_double(job), given);
}

START_TEST(a_double_is_stored_to_its_last_bit)
{
    static const double values[] = {0.1, 1 + DBL_EPSILON, DBL_MAX, DBL_TRUE_MIN};
    struct http *const http = measuring_daemon.http;
    char text[64];

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        json_t *const job = objects_job(&kernels, "variadic", "int:1 double:0");
        json_object_set_new(json_at(job, "args.1"), "double", json_real(values[i]));
        json_t *const batch = json_pack("{so s[{}]}", "defaults", job, "jobs");
        char *const body = json_dumps(batch, 0);
        json_t *const jobs = http_run_batch(http, body);

        expect_double(json_at(jobs, "0"), values[i]);
        snprintf(text, sizeof text, "/v1/jobs/%s/replay?wait=50", json_text_at(jobs, "0.id"));
        const struct http_reply *const replayed = http_post(http, text, "");
        expect_double(replayed->json, values[i]);
        ck_assert(i || strstr(replayed->body, "{\"double\":0.1}"));
        json_decref(jobs);
        free(body);
        json_decref(batch);
    }
}
END_TEST

START_TEST(a_call_takes_the_time_of_its_work)
{
    static const int turns[] = {10, 1000, 200000};
    char args[32];

    snprintf(args, sizeof args, "int:3 int:%d", turns[_i]);
    const json_t *const job = call("chain", args);
    ck_assert_between(measuring_cycles(job) / (30 * turns[_i]), 0.3, 10);
    ck_assert_between(measuring_cycles(job) / json_number_at(job, "result.nanoseconds"), 0.2, 20);
    ck_assert_str_eq(json_text_at(job, "result.calls"), "back_to_back");
    ck_assert_str_eq(json_text_at(job, "result.input"), "fixed");
}
END_TEST

START_TEST(buffers_hold_a_pattern_or_data)
{
    ck_assert_int_eq(returned_integer(call("peek", "buffer:10:read int:9")), 0);
    ck_assert_int_eq(returned_integer(call("peek", "buffer:5000:fill=0a0b0c int:4999")), 0xb);
    ck_assert_int_eq(returned_integer(call("peek", "buffer:data=AQID int:2")), 3);
    ck_assert_int_eq(returned_integer(call("peek", "buffer:5:data=AQID int:4")), 2);
    ck_assert_int_eq(returned_integer(call("address_of", "buffer:100")) % 4096, 4096 - 100);
    ck_assert_int_eq(returned_integer(call("address_of", "buffer:100:align=64")) % 4096,
                     4096 - 128);
}
END_TEST

START_TEST(random_values_follow_their_seed_type_and_range)
{
    const int64_t first = returned_integer(call("largest", "buffer:8:random=int32 int:2 int:1"));

    ck_assert_int_eq(returned_integer(call("largest", "buffer:8:random=int32 int:2 int:1")), first);
    ck_assert_int_ne(returned_integer(call("largest", "buffer:8:random=int32:seed=9 int:2 int:1")),
                     first);
    ck_assert_int_eq(
        returned_integer(call("largest", "buffer:4096:random=int32:min=-5:max=9 int:1024 int:1")),
        9);
    ck_assert_int_eq(
        returned_integer(call("largest", "buffer:4096:random=int32:min=-5:max=9 int:1024 int:-1")),
        5);
    /* The bits of 1.99 and 2.0. */
    ck_assert_between(returned_integer(call("largest", "buffer:65536:random=float:min=1:max=2 "
                                                       "int:16384 int:1")),
                      0x3ffeb852, 0x40000000);
}
END_TEST

START_TEST(each_call_gets_other_random_values)
{
    const json_t *const job = call("trap_on_repeat", "buffer:8:read:random=uint64");

    ck_assert_str_eq(json_text_at(job, "result.input"), "random");
    ck_assert_str_eq(json_text_at(job, "result.calls"), "one_at_a_time");
    ck_assert(json_is_true(json_at(job, "result.changed_globals")));
    ck_assert_contains(
        json_text_at(call("trap_on_repeat", "buffer:8:read:fill=01"), "error.detail"),
        "after a first call that ended well");
}
END_TEST

/* The last claims to only write a buffer that it reads. */
START_TEST(a_changed_buffer_is_restored_for_each_call)
{
    static const char *const args[] = {"buffer:64 int:0 int:63",
                                       "buffer:1000003 int:70 int:1000002",
                                       "buffer:4096:write int:0 int:2000"};
    const json_t *const job = call("trap_unless_fresh", args[_i]);

    ck_assert(json_is_true(json_at(job, "result.buffers.0.changed")));
    ck_assert(json_is_true(json_at(job, "result.buffers.0.restored")));
    ck_assert_str_eq(json_text_at(job, "result.calls"), "one_at_a_time");
    ck_assert_double_gt(measuring_cycles(call("slow_when_fresh", args[_i])), 2000);
}
END_TEST

START_TEST(restoring_is_not_timed)
{
    /* Writing these 4 MiB takes any core more than 65,000 cycles. */
    ck_assert_double_lt(measuring_cycles(call("poke", "buffer:4194304:random=uint8 int:0")), 50000);
}
END_TEST

START_TEST(a_digest_is_that_of_what_was_written)
{
    uint8_t expected[1000] = {0};
    char digest[HASH_TEXT_SIZE];

    for (size_t i = 0; i < 999; i++)
        expected[i] = (uint8_t)i;
    hex_hash(expected, sizeof expected, digest);
    const json_t *job = call("fill_with_index", "buffer:1000:write int:999");
    ck_assert_str_eq(json_text_at(job, "result.buffers.0.digest"), digest);
    ck_assert(json_is_false(json_at(job, "result.buffers.0.restored")));
    ck_assert_str_eq(json_text_at(job, "result.calls"), "back_to_back");

    job = call("fill_with_index", "buffer:1000:write int:1000");
    ck_assert_str_ne(json_text_at(job, "result.buffers.0.digest"), digest);
    job = call("peek", "buffer:1000 int:0");
    ck_assert(json_is_false(json_at(job, "result.buffers.0.changed")));
    ck_assert_str_eq(json_text_at(job, "result.calls"), "back_to_back");
    ck_assert_uint_eq(
        json_array_size(json_at(call("peek", "buffer:9:read int:0"), "result.buffers")), 0);
}
END_TEST

static const struct {
    const char *symbol, *args, *code, *words;
} faults[] = {
    {"peek", "buffer:100:read int:100", "memory_fault", "byte 100 of args[0], past the end"},
    {"peek", "buffer:4096:read int:-1", "memory_fault", "byte -1 of args[0], before the start"},
    {"poke", "buffer:4097 int:4097", "memory_fault", "byte 4097 of args[0], past the end"},
    {"poke", "buffer:64:read int:5", "memory_fault", "byte 5 of args[0], a read-only buffer"},
    {"poke", "buffer:64:read:random=uint8 int:5", "memory_fault", "a read-only buffer"},
    {"peek", "int:0x5000000 int:0", "memory_fault", "a buffer for each pointer"},
    {"poke_constant", "", "memory_fault", "constants, which are read-only"},
    {"smash", "int:48", "memory_fault", "the stack protector"},
    {"descend", "int:100000", "memory_fault", "beyond the 8 MiB of stack"},
    {"call_pointer", "buffer:64:fill=c3", "memory_fault", "a function pointer"},
    {"divide", "int:1 int:0", "arithmetic_fault", "in divide"},
    {"ask_kernel", "", "forbidden_syscall", "in ask_kernel"},
    {"fail_later", "", "illegal_instruction", "after a first call that ended well"},
};

START_TEST(a_fault_says_where_and_why)
{
    const json_t *const job = call(faults[_i].symbol, faults[_i].args);

    ck_assert_str_eq(json_text_at(job, "error.code"), faults[_i].code);
    ck_assert_contains(json_text_at(job, "error.detail"), faults[_i].words);
}
END_TEST

START_TEST(the_provided_functions_agree_with_loops)
{
    json_t *const request =
        objects_job(&kernels, "check_library",
                    "buffer:16384 buffer:16384:read:random=uint8 buffer:16384 int:16384");

    json_object_set_new(request, "mode", json_string("count"));
    json_t *const job = http_run_job_json(measuring_daemon.http, request);
    ck_assert_int_eq(returned_integer(job), 0);
    json_decref(job);
}
END_TEST

START_TEST(a_bad_argument_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"7", "args"},
        {"{\"long\": 7}", "args/0"},
        {"{\"int\": 1.5}", "args/0/int"},
        {"{\"float\": 1e39}", "too large for a float"},
        {"{\"buffer\": {}}", "args/0/buffer/size"},
        {"{\"buffer\": {\"size\": 6, \"random\": \"int32\"}}", "a multiple of 4"},
        {"{\"buffer\": {\"size\": 2, \"data\": \"AQID\"}}", "do not fit"},
        {"{\"buffer\": {\"data\": \"A?==\"}}", "not base64"},
        {"{\"buffer\": {\"size\": 8, \"fill\": \"01\", \"random\": \"int8\"}}", "only one of"},
        {"{\"buffer\": {\"size\": 8, \"access\": \"raed\"}}", "read"},
        {"{\"buffer\": {\"size\": 8, \"align\": 3}}", "a power of two"},
    };
    char body[256];

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(body, sizeof body, "{\"object\": \"AAAA\", \"args\": [%s]}", cases[i][0]);
        api_expect_problem(http_post(measuring_daemon.http, "/v1/jobs", body), 400, cases[i][1]);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("calls", &tests);

    measuring_add_fixture(tests);
    tcase_add_unchecked_fixture(tests, compile, NULL);
    tcase_add_test(tests, arguments_arrive_in_registers_and_on_the_stack);
    tcase_add_test(tests, the_rest_of_the_calling_convention_holds);
    tcase_add_test(tests, a_double_is_stored_to_its_last_bit);
    tcase_add_loop_test(tests, a_call_takes_the_time_of_its_work, 0, 3);
    tcase_add_test(tests, buffers_hold_a_pattern_or_data);
    tcase_add_test(tests, random_values_follow_their_seed_type_and_range);
    tcase_add_test(tests, each_call_gets_other_random_values);
    tcase_add_loop_test(tests, a_changed_buffer_is_restored_for_each_call, 0, 3);
    tcase_add_test(tests, restoring_is_not_timed);
    tcase_add_test(tests, a_digest_is_that_of_what_was_written);
    tcase_add_loop_test(tests, a_fault_says_where_and_why, 0, COUNT_OF(faults));
    tcase_add_test(tests, the_provided_functions_agree_with_loops);
    tcase_add_test(tests, a_bad_argument_is_refused_by_name);
    return suite;
}
