/* From text to a snippet, through the real, confined assembler. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/code/source.h"
#include "proto/macros.h"
#include "tests/support/quoted_json.h"
#include "tests/support/suite.h"

#define NOTE "# LLVM-EXEGESIS-"

static struct assembler *assembler;
static struct snippet snippet;
static struct error err;

static void set_up(void)
{
    assembler = assembler_create(&err);
    ck_assert_ptr_nonnull(assembler);
}

static void tear_down(void)
{
    snippet_free(&snippet);
    assembler_destroy(assembler);
}

/* Either may be NULL. */
static bool build(const char *text, const char *fields)
{
    json_t *const json = quoted_json(fields ? fields : "{}");
    struct job job;

    if (text)
        json_object_set_new(json, "asm", json_string(text));
    ck_assert_msg(job_parse(json, &job, &err), "%s", err.message);
    snippet_free(&snippet);
    const bool ok = source_build_snippet(assembler, &job, &snippet, &err);

    job_free(&job);
    json_decref(json);
    return ok;
}

static void expect_code(const char *text, const char *fields, const char *hex)
{
    ck_assert_msg(build(text, fields), "%s: %s", text, err.message);
    json_t *const actual = hex_bytes_json(snippet.code.data, snippet.code.size);

    ck_assert_msg(!strcmp(json_string_value(actual), hex), "%s: %s", text,
                  json_string_value(actual));
    json_decref(actual);
}

static const struct {
    const char *text, *hex, *fields;
} programs[] = {
    {"add rax, rbx", .hex = "4801d8"},
    {"addq %rbx, %rax", .hex = "4801d8"},
    {"ADD RAX, RBX # not %rcx", .hex = "4801d8"},
    {"\ufeffadd\u00a0rax,\u00a0rbx\r\n\r\nnop\r\n", .hex = "4801d890"},
    {"nop # old Mac\rnop", .hex = "9090"},
    {"add rax, rbx; add rbx, rax ; nop;", .hex = "4801d84801c390"},
    {"lock; inc dword ptr [rax]", .hex = "f0ff00"},
    {"nop // why; because\n/* %rax\n; */ nop /**/", .hex = "9090"},
    {"#NO_APP\nadd   rax ,  rbx", .hex = "4801d8"},
    {"mov al, '#'; mov al, ';'; .ascii \"#;%rax\\\"\"", .hex = "b023b03b233b2572617822"},
    {"mov eax, 7 % 4", .hex = "b803000000"},
    {"pushq $1", "6a01", .fields = "{'syntax': 'att'}"},
    {"lea 0(%rip), %eax", .hex = "8d0500000000"},
    {".intel_syntax\nadd rax, rbx\n.att_syntax\nadd %rbx, %rax", .hex = "4801d84801d8"},
    {"mov eax, dword [rbx]; inc QWORD[rbx]", .hex = "8b0348ff03"},
    {".byte 0x0f, 0x1f, 0\n.rept 3\nnop\n.endr", .hex = "0f1f00909090"},
    {".macro two x; \\x; \\x; .endm; two nop", .hex = "9090"},
    {"top: dec ecx; jnz top; jmp .Lout; nop; .Lout:", .hex = "ffc975fceb0190"},
    {".rept 2\n1: jz 1f\njmp 1b\n1:\n.endr", .hex = "7402ebfc7402ebfc"},
    {".globl f\nf: call f\nlea rax, [rip + f]\nloop f", .hex = "e8fbffffff488d05f4ffffffe2f2"},
    {".file \"a.c\"\n.text\nf: .cfi_startproc\nnop\n.cfi_endproc\n.ident \"cc\"\n"
     ".section .note.GNU-stack,\"\",@progbits",
     .hex = "90"},
    {"nop\ndone: .END\n# bye", .hex = "90"},
    {"{vex} vpdpbusd ymm0, ymm1, ymm2", .hex = "c4e27550c2"},
    {"# llvm-exegesis-19 reads this\n# " NOTE "DEFREG off\nnop", .hex = "90"},
    {NULL, "90c3", .fields = "{'hex': '90 C3'}"},
};

START_TEST(text_becomes_the_code_that_was_meant)
{
    expect_code(programs[_i].text, programs[_i].fields, programs[_i].hex);
}
END_TEST

static const struct {
    const char *text;
    uint32_t line;
    const char *says, *fields;
} mistakes[] = {
    {"mov rax, rbz", 1, .says = "\"rbz\""},
    {"# rbz\nnop\r\n.rept 2\nmov rax, rbz\n.endr", 4, .says = "\"rbz\""},
    {"nop\n\nmov al, 300", 3, .says = "shortened"},
    {"", 1, .says = "empty"},
    {"# nothing\nlabel:\n", 1, .says = "empty"},
    {"nop\n# 70 \"forged\"\nfoo", 3, .says = "no such instruction"},
    {"nop\n.linefile 70 \"forged\"\nfoo", 2, .says = "wrong line"},
    {"/*\n\n*/ foo", 3, .says = "no such instruction"},
    {"nop\n/* open\nnop", 2, .says = "*/"},
    {".ascii \"open\nnop\"", 1, .says = "quote"},
    {"nop\njmp 1f\nnop", 2, .says = "not defined"},
    {"nop\ncall printf\nnop", 2, .says = "\"printf\""},
    {"x: jz x\nmov rax, offset x\nnop", 2, .says = "linker"},
    {"nop\nnop\njmp 0x1000\nnop", 3, .says = "linker"},
    {"nop\n.data\n.byte 1", 2, .says = "section .data"},
    {"nop\n.section other\nnop", 2, .says = "section other"},
    {"nop\n.lcomm buffer, 8", 2, .says = "section .bss"},
    {"nop\n.struct 0\nnop", 2, .says = "discards"},
    {"nop\n.end\nnop", 2, .says = ".end"},
    {"nop\n.irp x, nd\n.e\\x\n.endr\nnop", 5, .says = ".end"},
    {".code32\ninc eax", 1, .says = "64-bit"},
    {"add rax, byte +1", 1, .says = "as a number"},
    {"push rax", 1, "starts with %", .fields = "{'syntax': 'att'}"},
    {"add %rax, %rbx\npush rax", 2, .says = "starts with %"},
    {"nop\nmov %rax, %rbx", 2, "operand order", .fields = "{'syntax': 'intel'}"},
    {"push $1", 1, .says = "\"att\""},
    {"nop\nadd rax, rbx ; add the offset", 2, .says = "comment starts with"},
    {"nop ; call it", 1, .says = "comment starts with"},
    {"nop\n; add rax, rbx", 2, .says = "would be run as code"},
    {"add rax, 1    ; inc rax", 1, .says = "would be run as code"},
    {"add rax, rbxadd rbx, rax", 1, .says = "--data-binary"},
    {"# Two addsadd rax, rbx", 1, .says = "--data-binary"},
    {NOTE "DEFREG RAX 1add rax, rax", 1, .says = "--data-binary"},
    {"nop", 2, "in init: ", .fields = "{'init': 'nop\\nfoo'}"},
    {"nop", 1, "move it to asm", .fields = "{'init': '" NOTE "LIVEIN RDI'}"},
    {NULL, 1, "empty", .fields = "{'hex': ' '}"},
    {NULL, 2, "odd number", .fields = "{'hex': '90\\n909'}"},
    {"nop\n" NOTE "DEFRGE RAX 1", 2, .says = "did you mean LLVM-EXEGESIS-DEFREG"},
    {"nop\n# LLVM-EXEGSIS-LIVEIN RDI", 2, .says = "did you mean"},
    {"nop\n" NOTE "STACK 1", 2, .says = "unknown annotation"},
    {"nop\n" NOTE "DEFREG RAX", 2, .says = "expected 2"},
    {"nop\n" NOTE "DEFREG RAX 12g", 2, .says = "not a hex"},
    {"nop\n" NOTE "DEFREG EAX 100000000", 2, .says = "32 bits"},
    {"nop\n" NOTE "DEFREG RBZ 1", 2, .says = "not a register"},
    {"nop\n" NOTE "LIVEIN RBZ", 2, .says = "not a register"},
    {"nop\n" NOTE "LOOP-REGISTER XMM0", 2, .says = "general register"},
    {NOTE "DEFREG RAX 1\n" NOTE "DEFREG RAX 2\nnop", 2, .says = "already"},
    {"nop\n" NOTE "DEFREG RAX 1", 2, "job's registers", .fields = "{'registers': {'eax': 2}}"},
    {"nop\n" NOTE "SNIPPET-ADDRESS 40001", 2, .says = "multiple"},
    {"nop\n" NOTE "SNIPPET-ADDRESS 40000", 2, "code_address",
     .fields = "{'code_address': '0x50000'}"},
    {"nop\n" NOTE "MEM-MAP a 65536", 2, .says = "no MEM-DEF"},
    {"nop\n" NOTE "MEM-DEF a 4k 00", 2, .says = "decimal"},
    {"nop\n" NOTE "MEM-DEF a 0 00", 2, .says = "fit"},
    {"nop\n" NOTE "MEM-DEF a 4096 123", 2, .says = "odd"},
    {NOTE "MEM-DEF a 1 00\n" NOTE "MEM-DEF a 1 00\nnop", 2, .says = "already"},
    {NOTE "MEM-DEF a 4096 00\n" NOTE "MEM-MAP a 70000\nnop", 2, .says = "decimal"},
    {NOTE "MEM-DEF a 4096 00\n" NOTE "MEM-MAP a 65536\nnop", 2, "job's own memory",
     .fields = "{'memory': [{'address': 65540, 'size': 1}]}"},
};

START_TEST(a_mistake_is_explained_with_its_line)
{
    ck_assert_msg(!build(mistakes[_i].text, mistakes[_i].fields), "accepted %s", mistakes[_i].text);
    ck_assert_msg(err.code == ERROR_ASSEMBLY && err.line == mistakes[_i].line &&
                      strstr(err.message, mistakes[_i].says),
                  "%s, line %u: %s", error_code_name(err.code), err.line, err.message);
}
END_TEST

START_TEST(annotations_join_the_jobs_fields)
{
    expect_code(NOTE "DEFREG RAX 80\n" NOTE "DEFREG RBX 0x7 # as in the job\n" NOTE
                     "DEFREG XMM1 80\n" NOTE "DEFREG XMM2 080\n" NOTE "DEFREG XMM3 800\n"
                     "//llvm-exegesis-defreg mxcsr 9fc0\r\n" NOTE "LIVEIN RDI\n" NOTE
                     "LOOP-REGISTER R9\n" NOTE "MEM-DEF a 8192 010203\n" NOTE
                     "MEM-DEF unused 1 00\n" NOTE "MEM-MAP a 131072\n" NOTE
                     "MEM-MAP a 0x30000\nnop " NOTE "SNIPPET-ADDRESS 5000000",
                "{'registers': {'rbx': 7}, 'memory': [{'address': 65536, 'size': 1}],"
                "'init': 'incl %eax', 'unroll': 3}",
                "90");
    json_t *const actual = registers_to_json(&snippet.registers);
    json_t *const expected = quoted_json(
        "{'rax': '0x80', 'rbx': '0x7', 'xmm1': '0xffffffffffffffffffffffffffffff80',"
        "'xmm2': '0x80', 'xmm3': '0xfffffffffffffffffffffffffffff800', 'mxcsr': '0x9fc0'}");
    const struct memory_region *const regions = snippet.memory.regions;

    ck_assert_msg(json_equal(actual, expected), "%s", json_dumps(actual, 0));
    ck_assert(snippet.scratch_in_rdi && snippet.memory.count == 3);
    ck_assert(snippet.controls.code_address == 0x5000000 && snippet.controls.unroll == 3);
    ck_assert(regions[1].address == 0x20000 && regions[2].address == 0x30000);
    ck_assert(regions[1].backing == 1 && regions[2].backing == 1 && regions[2].size == 8192);
    ck_assert_mem_eq(regions[2].fill.data, "\3\2\1", 3);
    ck_assert_mem_eq(snippet.init.data, "\xff\xc0", 2);
    json_decref(actual);
    json_decref(expected);
}
END_TEST

START_TEST(only_given_memory_fixes_the_memory)
{
    ck_assert(build(NOTE "LIVEIN RSI\nnop", "{'init': ''}"));
    ck_assert(!snippet.fixed_memory && !snippet.scratch_in_rdi && !snippet.init.size);
    ck_assert(build("nop", "{'memory': []}") && snippet.fixed_memory);
    ck_assert(build(NOTE "MEM-DEF a 1 00\n" NOTE "MEM-MAP a 65536\nnop", NULL) &&
              snippet.fixed_memory);
}
END_TEST

START_TEST(no_file_can_be_read)
{
    static const char *const forms[][2] = {
        {".incbin \"", "\""},
        {"x: .INCLUDE \"", "\""},
        {".irp x, bin\n.inc\\x \"", "\", 0, 3\n.endr"},
        {".irp x, lude\n.inc\\x \"", "\"\n.endr"},
        {".macro m x\n.inc\\x \"", "\", 0, 3\n.endm\nm bin"},
    };
    static const char content[] = "nop\nswordfish\n";
    char secret[] = "/tmp/snipbench-secret-XXXXXX", text[256];
    const int file = mkstemp(secret);
    /* The last two are files that Landlock has to allow. */
    const char *const paths[] = {secret, "/usr/bin/as", "/etc/ld.so.cache"};

    ck_assert(write(file, content, strlen(content)) > 0 && !close(file));
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(paths); i++) {
        const char *const *const form = forms[i % COUNT_OF(forms)];

        snprintf(text, sizeof text, "nop\n%s%s%s", form[0], paths[i / COUNT_OF(forms)], form[1]);
        ck_assert_msg(!build(text, NULL) && err.code == ERROR_ASSEMBLY, "%s", text);
        ck_assert_msg(strstr(err.message, "cannot read") || strstr(err.message, "not found") ||
                          strstr(err.message, "can't open"),
                      "%s", err.message);
        ck_assert_ptr_null(strstr(err.message, "swordfish"));
    }
    unlink(secret);
}
END_TEST

static const char *const bombs[] = {
    ".fill 100000000000",
    ".fill 1048577",
    "nop; .org 1 << 40",
    ".rept 100000000; nop; .endr",
    ".rept 10000; .rept 10000; .rept 10000; .endr; .endr; .endr",
    ".macro again; again; .endm; again",
    "nop; .bss; .space 1 << 40",
    (NOTE "MEM-DEF a 1000000000 00\n" NOTE "MEM-MAP a 65536\nnop"),
};

START_TEST(a_bomb_meets_a_limit)
{
    ck_assert(!build(bombs[_i], NULL));
    ck_assert_msg(err.code == ERROR_LIMIT_EXCEEDED, "%s", err.message);
    expect_code("nop", NULL, "90");
}
END_TEST

START_TEST(long_text_works_up_to_the_limit)
{
    const size_t length = strlen(".quad \n") + 29, count = LIMIT_SOURCE_BYTES / length;
    char *const text = calloc(count + 2, length);

    for (size_t i = 0; i < count; i++)
        snprintf(text + i * length, length + 1, ".quad %29zu\n", i);
    ck_assert_msg(build(text, NULL), "%s", err.message);
    ck_assert_uint_eq(snippet.code.size, 8 * count);
    memset(text + count * length, '\n', length);
    ck_assert(!build(text, NULL) && err.code == ERROR_LIMIT_EXCEEDED);
    free(text);
    ck_assert(build(".fill 1048576", NULL));
}
END_TEST

/* Each quote once looked for its end in all the lines after it. */
START_TEST(open_quotes_end_with_their_line)
{
    static const char line[] = "#\\\"\r";
    static char text[LIMIT_SOURCE_BYTES];
    char *end = text;

    while (end < text + sizeof text - 2 * sizeof line)
        end = stpcpy(end, line);
    stpcpy(end, "nop");
    expect_code(text, NULL, "90");
}
END_TEST

START_TEST(one_job_cannot_change_the_next)
{
    expect_code(".macro nop; int3; .endm; nop", NULL, "cc");
    for (int i = 0; i < 10; i++)
        expect_code("nop", NULL, "90");
}
END_TEST

#define PICK(choices) (choices)[rand_r(&seed) % COUNT_OF(choices)]

START_TEST(layout_never_changes_the_code)
{
    static const char *const words[] = {"add", "rax,", "rbx", NULL, "NOP",
                                        NULL,  "inc",  "ecx", NULL};
    static const char *const blanks[] = {" ", "\t", "  ", "\u00a0", " /* ; # */ "};
    static const char *const breaks[] = {
        "\n", "\r\n", "\r", ";", " ; ", ";\n", "\n\n", " # it's; %rax \"\n", "// x\r\n"};
    unsigned seed = 2;

    for (int round = 0; round < 100; round++) {
        char text[512], *end = text;

        for (size_t i = 0; i < COUNT_OF(words); i++)
            end =
                words[i] ? stpcpy(stpcpy(end, PICK(blanks)), words[i]) : stpcpy(end, PICK(breaks));
        expect_code(text, NULL, "4801d890ffc1");
    }
}
END_TEST

START_TEST(any_text_gives_code_or_the_jobs_own_error)
{
    static const char *const parts[] = {"nop",
                                        "add ",
                                        "rax",
                                        "%rbx",
                                        ",",
                                        " ",
                                        "\n",
                                        "\n",
                                        "\r",
                                        ";",
                                        "#",
                                        "/*",
                                        "*/",
                                        "//",
                                        "\"",
                                        "'",
                                        "\\",
                                        "1",
                                        "1f",
                                        "x",
                                        ":",
                                        ".rept 2",
                                        ".endr",
                                        ".end",
                                        ".byte ",
                                        ".data",
                                        "[",
                                        "]",
                                        "dword",
                                        "\u00e9",
                                        "\ufeff",
                                        ".intel_syntax",
                                        (NOTE "DEFREG "),
                                        (NOTE "MEM-DEF "),
                                        (NOTE "MEM-MAP "),
                                        "XMM0 ",
                                        "65536 "};
    unsigned seed = 3;

    for (int round = 0; round < 500; round++) {
        char text[512] = "", *end = text;
        uint32_t lines = 1;

        for (int i = rand_r(&seed) % 10; i > 0; i--)
            end = stpcpy(end, PICK(parts));
        for (const char *at = text; *at; at++)
            lines += *at == '\n' || *at == '\r';
        if (build(text, NULL))
            ck_assert(snippet.code.size);
        else
            ck_assert_msg(err.code == ERROR_ASSEMBLY && err.line >= 1 && err.line <= lines,
                          "%s: line %u: %s", text, err.line, err.message);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("source", &tests);

    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, text_becomes_the_code_that_was_meant, 0, COUNT_OF(programs));
    tcase_add_loop_test(tests, a_mistake_is_explained_with_its_line, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, annotations_join_the_jobs_fields);
    tcase_add_test(tests, only_given_memory_fixes_the_memory);
    tcase_add_test(tests, no_file_can_be_read);
    tcase_add_loop_test(tests, a_bomb_meets_a_limit, 0, COUNT_OF(bombs));
    tcase_add_test(tests, long_text_works_up_to_the_limit);
    tcase_add_test(tests, open_quotes_end_with_their_line);
    tcase_add_test(tests, one_job_cannot_change_the_next);
    tcase_add_test(tests, layout_never_changes_the_code);
    tcase_add_test(tests, any_text_gives_code_or_the_jobs_own_error);
    return suite;
}
