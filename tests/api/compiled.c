/* Assembly that defines a global function, as compilers and people write it. */
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

#define BY_HAND ".globl next\nnext:\n  lea rax, [rdi + 1]\n  ret\n"

static const char source[] =
    "static const int table[] = {3, 5, 7, 11, 13};\n"
    "static const char *volatile text = \"a;b # %rax\";\n"
    "static __attribute__((noinline)) int pick(int i) { return table[i]; }\n"
    "int weigh(int i) { return pick(i) * 1.5 + text[1]; }\n"
    "int other(void) { return 7; }\n";

static const char *const compilers[] = {
    "gcc -O2",
    "gcc -O0 -g -masm=intel",
    "gcc -O3 -fPIC -fverbose-asm -ffunction-sections",
    "clang-14 -O2 -g",
    "clang-14 -O1 -masm=intel",
    "clang-14 -O2 -xc++",
};

static struct daemon server;

static void start(void)
{
    daemon_start(&server, NULL);
}

static void stop(void)
{
    daemon_stop(&server);
}

/* Takes over job. The caller owns the result. */
static json_t *expect_returned(json_t *job, const char *name, const char *rax)
{
    json_t *const ended = http_run_job_json(server.http, job);

    ck_assert_str_eq(json_text_at(ended, "result.returned.rax"), rax);
    ck_assert_contains(json_text_at(ended, "name"), name);
    ck_assert_double_gt(json_number_at(ended, "result.measurements.0.per_snippet"), 0);
    return ended;
}

static void expect_failure(json_t *job, const char *code, const char *fragment)
{
    json_t *const ended = http_run_job_json(server.http, job);

    ck_assert_str_eq(json_text_at(ended, "error.code"), code);
    ck_assert_contains(json_text_at(ended, "error.detail"), fragment);
    json_decref(ended);
}

START_TEST(a_compilers_output_is_measured_as_its_function)
{
    char command[128];

    snprintf(command, sizeof command, "%s -S -o f.s %s -", compilers[_i],
             strstr(compilers[_i], "-x") ? "" : "-xc");
    client_expect(&server, 0, &(struct client_setup){.program = "/bin/sh", .input = source},
                  ARGS("-c", command));
    char *const text = daemon_read_file(&server, "f.s");
    json_decref(expect_returned(
        json_pack("{ss ss s[{si}]}", "asm", text, "symbol", "weigh", "args", "int", 4), "weigh",
        "0x4e")); /* 13 * 1.5 + ';' */
    expect_failure(json_pack("{ss}", "asm", text), "invalid_object", "weigh");
    ck_assert_contains(
        client_expect(&server, 0, NULL, ARGS("run", "f.s", "--symbol", "other", "--json"))->out,
        "\"rax\":\"0x7\"");
    ck_assert_contains(
        client_expect(&server, 0, NULL, ARGS("inspect", "f.s", "--symbol", "weigh", "--json"))->out,
        "pick");
    free(text);
}
END_TEST

START_TEST(a_function_needs_no_more_than_globl_and_ret)
{
    json_decref(expect_returned(json_pack("{ss s[{si}]}", "asm", BY_HAND, "args", "int", 41),
                                "next", "0x2a"));
    json_decref(expect_returned(
        json_pack("{ss}", "asm", "\xef\xbb\xbf.GLOBAL One\r\nOne: MOV EAX, 1\r\n\r\nRET\r\n"),
        "One", "0x1"));
    json_decref(expect_returned(
        json_pack("{ss ss}", "asm", ".type f, @function; f: mov eax, 2; ret", "symbol", "f"), "f",
        "0x2"));
}
END_TEST

START_TEST(a_global_label_alone_leaves_a_snippet_a_snippet)
{
    static const char *const snippets[] = {".globl _start\n_start: add rax, rbx",
                                           "call f; jmp 1f; .globl f; f: ret; 1:"};

    for (size_t i = 0; i < COUNT_OF(snippets); i++) {
        json_t *const ended = http_run_job_json(server.http, json_pack("{ss}", "asm", snippets[i]));
        ck_assert_str_eq(json_text_at(ended, "state"), "done");
        ck_assert_ptr_null(json_at(ended, "result.returned"));
        json_decref(ended);
    }
}
END_TEST

START_TEST(what_only_snippets_take_is_never_ignored)
{
    expect_failure(json_pack("{ss s{si}}", "asm", BY_HAND, "registers", "rdi", 1), "assembly_error",
                   "registers: this is for snippets");
    expect_failure(json_pack("{ss}", "asm", "# LLVM-EXEGESIS-DEFREG RDI 1\n" BY_HAND),
                   "assembly_error", "a function starts from its args");
    expect_failure(json_pack("{ss}", "asm", BY_HAND "retire\n"), "assembly_error", "retire");
    expect_failure(json_pack("{ss s[]}", "asm", "nop", "args"), "assembly_error",
                   "defines no function");
    api_expect_problem(http_post(server.http, "/v1/jobs", "{\"hex\": \"c3\", \"args\": []}"), 400,
                       "this is for a function");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("compiled", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, a_compilers_output_is_measured_as_its_function, 0,
                        COUNT_OF(compilers));
    tcase_add_test(tests, a_function_needs_no_more_than_globl_and_ret);
    tcase_add_test(tests, a_global_label_alone_leaves_a_snippet_a_snippet);
    tcase_add_test(tests, what_only_snippets_take_is_never_ignored);
    return suite;
}
