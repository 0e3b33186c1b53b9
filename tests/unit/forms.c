/* The notation of forms, and their enumeration. */
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/enumerate.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

static struct form_list all;

static void enumerate_all(void)
{
    struct error err;

    ck_assert(enumerate_forms(&(struct form_filter){0}, &all, &err));
}

static void free_all(void)
{
    free(all.items);
}

static struct form parse(const char *text)
{
    struct encoding encoding;
    struct error err = {0};
    struct form form;

    ck_assert_msg(notation_parse(text, &encoding, &err) == NOTATION_FORM, "%s: %s", text,
                  err.message);
    form_describe(&encoding, &form);
    return form;
}

static const struct form *find(const struct form_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i].text, text))
            return &list->items[i];
    return NULL;
}

START_TEST(every_form_parses_back_and_every_mnemonic_is_listed)
{
    size_t mnemonics = 0;

    ck_assert_uint_gt(all.count, 7000);
    for (const struct form *form = all.items; form < all.items + all.count; form++) {
        mnemonics += form == all.items || form->mnemonic != form[-1].mnemonic;
        if (form->skip == SKIP_NO_ENCODING)
            continue;
        const struct form again = parse(form->text);
        ck_assert_msg(!strcmp(again.text, form->text) && again.isa_set == form->isa_set &&
                          again.encoding == form->encoding && again.class == form->class &&
                          again.skip == form->skip,
                      "%s reads as %s", form->text, again.text);
    }
    ck_assert_uint_eq(mnemonics, ZYDIS_MNEMONIC_MAX_VALUE);
}
END_TEST

static const struct {
    const char *text, *extension, *encoding;
    enum form_class class;
    enum form_skip skip; /* whatever the CPU */
} known[] = {
    {"imul r64, r64", "BASE", "legacy", FORM_SCALAR, SKIP_NONE},
    {"shl r64, cl", "BASE", "legacy", FORM_SCALAR, SKIP_NONE},
    {"shl r8, 1", "BASE", "legacy", FORM_SCALAR, SKIP_NONE},
    {"lea r64, m[r64+r64*4+disp8]", "BASE", "legacy", FORM_SCALAR, SKIP_NONE},
    {"lock xadd m32, r32", "BASE", "legacy", FORM_MEMORY, SKIP_NONE},
    {"push r64", "BASE", "legacy", FORM_MEMORY, SKIP_NONE},
    {"fadd st0, sti", "X87", "legacy", FORM_SCALAR, SKIP_NONE},
    {"crc32 r64, r8", "SSE4.2", "legacy", FORM_SCALAR, SKIP_NONE},
    {"vaddps xmm, xmm, xmm", "AVX", "vex", FORM_VECTOR, SKIP_NONE},
    {"{evex} vaddps xmm, xmm, xmm", "AVX512F", "evex", FORM_VECTOR, SKIP_NONE},
    {"{vex} vpdpbusd ymm, ymm, ymm", "AVX_VNNI", "vex", FORM_VECTOR, SKIP_NONE},
    {"vblendvps ymm, ymm, m256, ymm", "AVX", "vex", FORM_MEMORY, SKIP_NONE},
    {"vpermb zmm, zmm, zmm", "AVX512_VBMI", "evex", FORM_VECTOR, SKIP_NONE},
    {"vpscatterqd vm64z{k}, ymm", "AVX512F", "evex", FORM_MEMORY, SKIP_NONE},
    {"tileloadd tmm, m[r64+r64]", "AMX_TILE", "vex", FORM_MEMORY, SKIP_NONE},
    {"jmp rel8", "BASE", "legacy", FORM_SCALAR, SKIP_CONTROL_FLOW},
    {"cli", "BASE", "legacy", FORM_SCALAR, SKIP_PRIVILEGED},
    {"in al, dx", "BASE", "legacy", FORM_SCALAR, SKIP_PRIVILEGED},
    {"mov r64, cr", "BASE", "legacy", FORM_SCALAR, SKIP_PRIVILEGED},
    {"cpuid", "BASE", "legacy", FORM_SCALAR, SKIP_SYSTEM},
};

START_TEST(known_forms_are_found_and_classified)
{
    const struct form *const form = find(&all, known[_i].text);

    ck_assert_ptr_nonnull(form);
    ck_assert_str_eq(form->extension, known[_i].extension);
    ck_assert_str_eq(form->encoding, known[_i].encoding);
    ck_assert_int_eq(form->class, known[_i].class);
    ck_assert_int_eq(form->skip, form->missing_extension ? SKIP_MISSING_EXTENSION : known[_i].skip);
}
END_TEST

START_TEST(both_lists_of_a_filter_must_match)
{
    const char *mnemonics[] = {"VADDPS", "vaddps", "cmove"};
    const char *extensions[] = {"avx-512"};
    struct form_list list;
    struct error err;

    ck_assert(enumerate_forms(&(struct form_filter){mnemonics, extensions, 3, 1}, &list, &err));
    ck_assert_uint_eq(list.count, 6); /* three widths, from a register and from memory */
    ck_assert_ptr_nonnull(find(&list, "vaddps zmm, zmm, m512"));
    free(list.items);

    ck_assert(!enumerate_forms(&(struct form_filter){extensions, NULL, 1, 0}, &list, &err));
    ck_assert_str_eq(err.pointer, "/mnemonics/0");
    ck_assert(!enumerate_forms(&(struct form_filter){NULL, mnemonics, 0, 1}, &list, &err));
    ck_assert_str_eq(err.pointer, "/extensions/0");
}
END_TEST

static const char *const spellings[][2] = {
    {"\xef\xbb\xbf IMUL\tR64,R64\r\n", "imul r64, r64"},
    {"# first\nimul\xc2\xa0r64, r64 # last", "imul r64, r64"},
    {"cmove r32, r32", "cmovz r32, r32"},
    {"sal r64, 5", "shl r64, imm8"},
    {"add rax, imm32", "add r64, imm32"},
    {"add r8, r8", "add r8, r8"},
    {"mov r64, [r64]", "mov r64, m64"},
    {"clflush m8", "clflush m512"},
    {"mov r64, m64[rbx + rcx*8 - 300]", "mov r64, m64[r64+r64*8+disp32]"},
    {"vaddps zmm1 {k1}{z}, zmm2, m32bcst", "vaddps zmm{k}{z}, zmm, m32{1to16}"},
    {"vaddps zmm, zmm, zmm{er}", "vaddps zmm, zmm, zmm, {rn-sae}"},
};

START_TEST(other_spellings_name_the_same_form)
{
    const struct form form = parse(spellings[_i][0]), again = parse(form.text);

    ck_assert_str_eq(form.text, spellings[_i][1]);
    ck_assert_str_eq(again.text, form.text);
}
END_TEST

static const char *const refusals[][2] = {
    {"imull r64, r64", "\"imul\""},
    {"add r/m64, r64", "r64 or m64"},
    {"imul r64, xmm", "no form"},
    {"inc [r64]", "size"},
    {"add r64, r64\nsub r64, r64", "\"sub\""},
    {"add r64,", "its end"},
};

START_TEST(a_bad_form_is_refused_with_the_cause)
{
    struct encoding encoding;
    struct error err;

    ck_assert_int_eq(notation_parse(refusals[_i][0], &encoding, &err), NOTATION_REFUSED);
    ck_assert_int_eq(err.code, ERROR_ASSEMBLY);
    ck_assert_msg(strstr(err.message, refusals[_i][1]), "%s", err.message);
}
END_TEST

START_TEST(instructions_are_left_to_the_assembler)
{
    static const char *const texts[] = {"imul rax, rbx", "add r8, r9",      "shl r8, 3",
                                        "imul r8, r8",   "imulq %r8, %rax", ""};
    struct encoding encoding;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ck_assert_int_eq(notation_parse(texts[i], &encoding, &err), NOTATION_OTHER);
    ck_assert(notation_is_ambiguous("div r8"));
    ck_assert(!notation_is_ambiguous("add r8, imm8"));
}
END_TEST

/* Whatever is accepted has a text that is its own. */
START_TEST(damaged_text_is_refused_or_is_some_form)
{
    static const char alphabet[] = "rmxyzk0123468{}[]+-*,: #\n";
    unsigned seed = 4;
    size_t accepted = 0;

    for (int round = 0; round < 20000; round++) {
        char text[FORM_TEXT_SIZE];
        struct encoding encoding;
        struct error err;
        struct form form;

        memcpy(text, all.items[(size_t)rand_r(&seed) % all.count].text, sizeof text);
        for (int edits = 1 + rand_r(&seed) % 2; edits; edits--)
            text[(size_t)rand_r(&seed) % strlen(text)] =
                alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        if (notation_parse(text, &encoding, &err) != NOTATION_FORM)
            continue;
        form_describe(&encoding, &form);
        const struct form again = parse(form.text);
        ck_assert_msg(!strcmp(again.text, form.text), "%s", text);
        accepted++;
    }
    ck_assert_uint_gt(accepted, 100);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("forms", &tests);

    tcase_add_unchecked_fixture(tests, enumerate_all, free_all);
    tcase_add_test(tests, every_form_parses_back_and_every_mnemonic_is_listed);
    tcase_add_loop_test(tests, known_forms_are_found_and_classified, 0, COUNT_OF(known));
    tcase_add_test(tests, both_lists_of_a_filter_must_match);
    tcase_add_loop_test(tests, other_spellings_name_the_same_form, 0, COUNT_OF(spellings));
    tcase_add_loop_test(tests, a_bad_form_is_refused_with_the_cause, 0, COUNT_OF(refusals));
    tcase_add_test(tests, instructions_are_left_to_the_assembler);
    tcase_add_test(tests, damaged_text_is_refused_or_is_some_form);
    return suite;
}
