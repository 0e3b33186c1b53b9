/* Jobs given as text. The snippets check their own starting state, and run ud2 if it is wrong. */
#include <string.h>

#include "proto/macros.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#define NOTE "# LLVM-EXEGESIS-"
#define OR_FAULT "\nje 1f\nud2\n1:\n"

static struct daemon server;

static void set_up(void)
{
    daemon_start(&server, NULL);
}

static void tear_down(void)
{
    daemon_stop(&server);
}

static const struct http_reply *upload(const char *path, const char *text)
{
    return http_send(server.http,
                     &(struct http_request){
                         .path = path, .body = text, .headers = ARGS("Content-Type: text/x-asm")});
}

static const struct {
    const char *text, *error;
} annotated[] = {
    {NOTE "DEFREG R11 1234\ncmpq $0x1234, %r11" OR_FAULT, NULL},
    {NOTE "DEFREG R11 1235\ncmpq $0x1234, %r11" OR_FAULT, "illegal_instruction"},
    {NOTE "DEFREG XMM5 80\nmovhlps xmm0, xmm5\nmovq rax, xmm0\ncmp rax, -1" OR_FAULT, NULL},
    {NOTE "DEFREG MXCSR 7f80\nstmxcsr [rsp]\nmov eax, [rsp]\ncmp eax, 0x7f80" OR_FAULT, NULL},
    {NOTE "DEFREG EFLAGS 40\n" OR_FAULT, NULL},
    {NOTE
     "LIVEIN RDI\nmov eax, edi\nand eax, 1023\nor rax, [rdi]\nor rax, [rdi + 0xffff8]" OR_FAULT,
     NULL},
    {NOTE "MEM-DEF t 4096 11223344\n" NOTE
          "MEM-MAP t 262144\ncmp dword ptr [0x40ffc], 0x11223344" OR_FAULT,
     NULL},
    {NOTE "MEM-DEF t 4096 00\n" NOTE "MEM-MAP t 262144\n" NOTE "MEM-MAP t 524288\n"
          "mov byte ptr [0x40008], 7\ncmp byte ptr [0x80008], 7" OR_FAULT,
     NULL},
    {NOTE "MEM-DEF t 4096 00\n" NOTE "MEM-MAP t 262144\nmov eax, [0x41000]\n", "memory_fault"},
    {NOTE "SNIPPET-ADDRESS 7000000\nlea rax, [rip]\nshr rax, 24\ncmp eax, 7" OR_FAULT, NULL},
    {NOTE "LOOP-REGISTER R9\n" NOTE "DEFREG R9 5\ncmp r9, 5" OR_FAULT, NULL},
};

START_TEST(annotations_set_the_starting_state)
{
    const struct http_reply *const reply = upload("/v1/jobs?wait=30", annotated[_i].text);

    ck_assert_msg(reply->status == (annotated[_i].error ? 422 : 200), "%.900s", reply->body);
    if (annotated[_i].error)
        ck_assert_str_eq(json_text_at(reply->json, "error.code"), annotated[_i].error);
}
END_TEST

START_TEST(an_upload_joins_its_query)
{
    const struct http_reply *const reply =
        upload("/v1/jobs?wait=30&registers.rbx=0x20&init=lea%20rax,[rbx%2B1]&label.os=x",
               "\ufeffCMP RAX, 0x21\r\nJE 1f; UD2; 1:\r\n");

    ck_assert_msg(reply->status == 200, "%.900s", reply->body);
    ck_assert_str_eq(json_text_at(reply->json, "result.code.hex"), "4883f82174020f0b");
    ck_assert_str_eq(json_text_at(reply->json, "labels.os"), "x");
}
END_TEST

START_TEST(a_file_without_its_line_breaks_is_not_measured)
{
    const struct http_reply *const reply = upload("/v1/jobs?wait=30", "nop # firstimul rax, rax");

    ck_assert_int_eq(reply->status, 400);
    ck_assert_ptr_nonnull(strstr(json_text_at(reply->json, "detail"), "--data-binary"));
}
END_TEST

START_TEST(bad_code_fails_alone_with_its_line)
{
    static const char *const codes[] = {"assembly_error", "assembly_error", "assembly_error",
                                        "assembly_error", "limit_exceeded"};
    json_t *const jobs = http_run_batch(
        server.http,
        "{\"jobs\": [{\"asm\": \"nop\\nmov rax, rbz\"}, {\"asm\": \"\"}, {\"hex\": \"\"},"
        "{\"hex\": \"909\"}, {\"asm\": \".fill 1 << 30\"}, {\"asm\": \"nop\"}]}");

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        ck_assert_str_eq(json_text_at(json_array_get(jobs, i), "error.code"), codes[i]);
    ck_assert_int_eq(json_number_at(jobs, "0.error.line"), 2);
    ck_assert_int_eq(json_number_at(jobs, "1.error.line"), 1);
    ck_assert_str_eq(json_text_at(jobs, "5.state"), "done");
    json_decref(jobs);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("assembly", &tests);

    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, annotations_set_the_starting_state, 0, COUNT_OF(annotated));
    tcase_add_test(tests, an_upload_joins_its_query);
    tcase_add_test(tests, a_file_without_its_line_breaks_is_not_measured);
    tcase_add_test(tests, bad_code_fails_alone_with_its_line);
    return suite;
}
