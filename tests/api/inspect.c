/* What is said of code without running it. */
#include <string.h>

#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/objects.h"
#include "tests/support/quoted_json.h"
#include "tests/support/suite.h"

static const char source[] = ".intel_syntax noprefix\n"
                             ".globl f, talk; .type f, @function; .type g, @function\n"
                             ".p2align 5; f: push rbx; sub rsp, 32; mov ebx, [rip + table]\n"
                             "1: call g; dec ebx; jnz 1b; add rsp, 32; pop rbx; ret\n"
                             ".size f, . - f\n"
                             "g: addps xmm1, xmm2; lock inc dword ptr [rip + zeroes]; ret\n"
                             ".size g, . - g\n"
                             "talk: vpaddd zmm0, zmm0, zmm0; jmp puts\n"
                             ".section .rodata; .balign 16; table: .long 3\n"
                             ".bss; .balign 64; zeroes: .zero 1000\n";

static struct object assemble(void)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&measuring_daemon, "source.s", source, path);
    return objects_make(&measuring_daemon, "as %s -o $out", path);
}

/* Takes over job. The reply lasts until the next request. */
static const struct http_reply *inspect(json_t *job)
{
    char *const body = json_dumps(job, 0);
    const struct http_reply *const reply = http_post(measuring_daemon.http, "/v1/inspect", body);

    free(body);
    json_decref(job);
    return reply;
}

/* Requires each of these members, in whose text ' stands for ". */
static void expect_members(const json_t *json, const char *members)
{
    json_t *const wanted = quoted_json(members);
    const char *key;
    const json_t *value;

    json_object_foreach (wanted, key, value)
        ck_assert_msg(json_equal(json_at(json, key), value), "%s is %s", key,
                      json_dumps(json_at(json, key), JSON_ENCODE_ANY));
    json_decref(wanted);
}

static const char *const snippets[][2] = {
    {"add rax, rbx; mov ecx, [rdx]; addps xmm0, xmm1",
     "{'instructions': 3, 'mix': {'scalar': 1, 'vector': 1, 'memory': 1}, 'widest_vector': 128,"
     " 'registers': ['rax', 'rcx', 'rdx', 'rbx', 'xmm0', 'xmm1'], 'basic_blocks': 1,"
     " 'matrix': false, 'fences': 0, 'locked': 0, 'stack_frame': 0, 'extensions': {}}"},
    {"addsd xmm0, xmm1", "{'widest_vector': 0}"},
    {"vpaddd ymm0, ymm1, ymm2", "{'widest_vector': 256}"},
    {"vaddps zmm0{k1}, zmm1, zmm2",
     "{'widest_vector': 512, 'registers': ['zmm0', 'zmm1', 'zmm2', 'k1']}"},
    {"tdpbssd tmm0, tmm1, tmm2", "{'matrix': true}"},
    {"mfence; sfence; lock add [rax], ebx; xchg [rax], ebx; xchg ecx, ebx",
     "{'fences': 2, 'locked': 2}"},
    {"push rbp; sub rsp, 40; add rsp, 40; pop rbp", "{'stack_frame': 48}"},
    {"mov [rsp - 24], rax", "{'stack_frame': 24}"},
    {"sub rsp, rax", "{'dynamic_stack': true}"},
    {"test eax, eax; jz 1f; inc eax; 1: dec ecx; jnz 1b; nop", "{'basic_blocks': 4}"},
};

START_TEST(a_snippet_is_described)
{
    const struct http_reply *const reply = inspect(json_pack("{ss}", "asm", snippets[_i][0]));

    expect_members(json_at(reply->json, "summary"), snippets[_i][1]);
}
END_TEST

START_TEST(extensions_say_whether_this_host_has_them)
{
    const json_t *const reply =
        inspect(json_pack("{ss}", "asm", "vpaddd ymm0, ymm1, ymm2; tdpbssd tmm0, tmm1, tmm2"))
            ->json;

    ck_assert(json_equal(json_at(reply, "summary.extensions.AVX2"),
                         json_boolean(__builtin_cpu_supports("avx2"))));
    ck_assert(json_equal(json_at(reply, "summary.extensions.AMX-INT8"),
                         json_boolean(!isa_missing_extension(ZYDIS_ISA_SET_AMX_INT8))));
}
END_TEST

START_TEST(an_object_is_described_as_in_its_result)
{
    const struct object object = assemble();
    json_t *const request = objects_job(&object, "f", "buffer:64:read float:1 int:2");
    json_t *const job = http_run_job_json(measuring_daemon.http, json_incref(request));
    const json_t *const summary = json_at(inspect(request)->json, "summary");

    ck_assert(json_equal(summary, json_at(job, "result.summary")));
    expect_members(summary,
                   "{'instructions': 12, 'basic_blocks': 4, 'stack_frame': 40, 'locked': 1,"
                   " 'widest_vector': 128, 'functions.1.name': 'g', 'functions.1.instructions': 3,"
                   " 'sections.0.alignment': 32, 'sections.0.access': 'execute',"
                   " 'sections.1': {'name': '.bss', 'size': 1000, 'alignment': 64, 'zeroed': 1000,"
                   "                'access': 'read_write'},"
                   " 'sections.2.access': 'read', 'symbols.0.name': 'g',"
                   " 'symbols.0.binding': 'local', 'symbols.5.kind': 'undefined',"
                   " 'relocations.0': {'section': '.text', 'offset': 7, 'type': 'R_X86_64_PC32',"
                   "                   'symbol': '.rodata', 'addend': -4},"
                   " 'arguments.0.access': 'read', 'arguments.0.size': 64,"
                   " 'arguments.1': {'index': 1, 'kind': 'float', 'size': 4, 'register': 'xmm0'},"
                   " 'arguments.2.register': 'rsi'}");
    json_decref(job);
}
END_TEST

START_TEST(what_cannot_run_is_still_described_and_nothing_is_stored)
{
    const struct object object = assemble();
    const long long jobs = api_query_integer(&measuring_daemon, "SELECT count(*) FROM jobs");
    const json_t *reply = inspect(objects_job(&object, "talk", ""))->json;

    ck_assert_contains(json_text_at(reply, "problem.detail"), "`puts`");
    expect_members(reply, "{'summary.widest_vector': 512, 'code.instructions.1.target': 'puts'}");
    reply = inspect(objects_job(&object, NULL, ""))->json;
    ck_assert_contains(json_text_at(reply, "problem.detail"), "give `symbol`");
    expect_members(reply, "{'summary.instructions': 14}");
    expect_members(inspect(json_pack("{ss}", "hex", "ebfe"))->json, "{'summary.instructions': 1}");
    api_expect_problem(inspect(json_pack("{ss}", "asm", "mov rax, rbz")), 422, "rbz");
    api_expect_problem(inspect(objects_job(&object, "absent", "")), 422, "no function `absent`");
    ck_assert_int_eq(api_query_integer(&measuring_daemon, "SELECT count(*) FROM jobs"), jobs);
}
END_TEST

START_TEST(the_client_shows_the_summary)
{
    static const char *const parts[] = {"stack_frame    40", "R_X86_64_PC32", ".bss", "  rdi ",
                                        "push rbx"};
    const struct object object = assemble();
    const struct client_output *output =
        client_expect(&measuring_daemon, 0, NULL,
                      ARGS("inspect", object.path, "--symbol", "f", "--arg", "int:1"));

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ck_assert_contains(output->out, parts[i]);
    output = client_expect(&measuring_daemon, 0, NULL, ARGS("inspect", "vaddps zmm0, zmm1, zmm2"));
    ck_assert_contains(output->out, "AVX512F");
    output = client_expect(&measuring_daemon, 0, NULL, ARGS("inspect", object.path));
    ck_assert_contains(output->out, "It cannot be run as it is");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("inspect", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, a_snippet_is_described, 0, COUNT_OF(snippets));
    tcase_add_test(tests, extensions_say_whether_this_host_has_them);
    tcase_add_test(tests, an_object_is_described_as_in_its_result);
    tcase_add_test(tests, what_cannot_run_is_still_described_and_nothing_is_stored);
    tcase_add_test(tests, the_client_shows_the_summary);
    return suite;
}
