/* The CSV writer, and YAML to and from JSON. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/csv.h"
#include "daemon/history/exegesis_document.h"
#include "daemon/history/llvm_names.h"
#include "daemon/history/yaml_json.h"
#include "proto/macros.h"
#include "tests/support/suite.h"
#include "tests/support/yaml_results.h"

static char *written;
static size_t written_size;

static FILE *begin_writing(void)
{
    free(written);
    return open_memstream(&written, &written_size);
}

static const char *cell(const char *text)
{
    struct csv csv = {.out = begin_writing()};

    csv_text(&csv, text);
    fclose(csv.out);
    return written;
}

static void random_text(unsigned *seed, char text[64])
{
    static const char *const pieces[] = {"a", "1",   " ",   "\n",     "\r", "\t", "\"",    "'",
                                         ",", ";",   "=",   "-",      "#",  ": ", "\x1b",  "\\",
                                         "*", "---", "...", "\u2028", "{",  "no", "\u00e9"};

    text[0] = '\0';
    for (int count = rand_r(seed) % 12; count; count--)
        snprintf(text + strlen(text), 64 - strlen(text), "%s",
                 pieces[rand_r(seed) % COUNT_OF(pieces)]);
}

START_TEST(cells_are_quoted_and_never_formulas)
{
    static const char *const cases[][2] = {
        {"add rax", "add rax"},
        {"a-b=c", "a-b=c"},
        {"a,b", "\"a,b\""},
        {"a\"b", "\"a\"\"b\""},
        {"=1+1", "'=1+1"},
        {" +1", "' +1"},
        {"-x", "'-x"},
        {"@SUM(A1)", "'@SUM(A1)"},
        {"\t=1", "\"\t'=1\""},
        {"a;=1", "\"a;'=1\""},
        {"a\n=1", "\"a\n'=1\""},
        {"\uff1d1", "'\uff1d1"},
        {NULL, ""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(cell(cases[i][0]), cases[i][1]);

    struct csv csv = {.out = begin_writing()};
    csv_real(&csv, -0.25);
    csv_real(&csv, NAN);
    csv_integer(&csv, INT64_MIN);
    csv_end_row(&csv);
    csv_integer(&csv, 1);
    fclose(csv.out);
    ck_assert_str_eq(written, "-0.25,,-9223372036854775808\r\n1");
}
END_TEST

START_TEST(no_separator_uncovers_a_formula)
{
    unsigned seed = 1;
    char text[64];

    for (int round = 0; round < 5000; round++) {
        random_text(&seed, text);
        const char *const out = cell(text);
        for (const char *at = out; *at; at++)
            if ((at == out || strchr(";\t\r\n", at[-1])) && strspn(at + strspn(at, "\" "), "=-"))
                ck_abort_msg("%s became %s", text, out);
    }
}
END_TEST

static json_t *parse(const char *text, struct error *err)
{
    return yaml_json_parse(&(struct yaml_piece){text, strlen(text), 1}, err);
}

START_TEST(any_text_survives_yaml)
{
    unsigned seed = 2;
    char text[64];
    struct error err;

    for (int round = 0; round < 2000; round++) {
        random_text(&seed, text);
        json_t *const document = json_pack("{ss s[{ss}]}", "a", text, "b", "c", text);
        FILE *const out = begin_writing();
        ck_assert(yaml_json_write(out, document));
        fclose(out);

        struct yaml_cutter cutter = {written, written + written_size, 1};
        struct yaml_piece piece;
        ck_assert(yaml_json_cut(&cutter, &piece));
        json_t *const read = yaml_json_parse(&piece, &err);
        ck_assert_msg(json_equal(read, document), "%s", written);
        ck_assert(!yaml_json_cut(&cutter, &piece));
        json_decref(read);
        json_decref(document);
    }
}
END_TEST

START_TEST(bombs_are_refused)
{
    enum { SIZE = 1 << 20 };
    char *const text = calloc(SIZE + 1, 1);
    struct error err;

    ck_assert_ptr_null(parse("a: &a [x, x]\nb: &b [*a, *a]\n", &err));
    ck_assert_ptr_nonnull(strstr(err.message, "aliases"));
    ck_assert_uint_eq(err.line, 2);
    ck_assert_ptr_null(parse(memset(text, '[', SIZE), &err));
    ck_assert_ptr_nonnull(strstr(err.message, "too deep"));
    for (size_t i = 1; i < SIZE; i++)
        text[i] = i % 2 ? 'x' : ',';
    ck_assert_ptr_null(parse(text, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "too many values"));
    free(text);
}
END_TEST

START_TEST(damage_stays_in_its_document)
{
    static const char one[] = YAML_RESULT("ADD64rr RAX RAX RBX", "1.5");
    unsigned seed = 3;
    int refused = 0;

    for (int round = 0; round < 2000; round++) {
        char text[3 * sizeof one];
        struct yaml_piece piece;
        struct error err;
        bool intact[2] = {false, false};

        snprintf(text, sizeof text, "%s%s%s", one, one, one);
        for (int i = 0; i < 3; i++)
            text[strlen(one) + rand_r(&seed) % (strlen(one) - 1)] =
                "\0\n\t '\"[]{}&*!|>?:,-#%\xff"[rand_r(&seed) % 22];

        struct yaml_cutter cutter = {text, text + 3 * strlen(one), 1};
        while (yaml_json_cut(&cutter, &piece)) {
            json_t *const parsed = yaml_json_parse(&piece, &err);
            json_t *const document = parsed ? exegesis_document_check(parsed, &err) : NULL;
            intact[0] |= document && piece.text == text;
            intact[1] |= document && piece.text == text + 2 * strlen(one);
            refused += !document;
            json_decref(document);
            json_decref(parsed);
        }
        ck_assert_msg(intact[0] && intact[1], "round %d", round);
    }
    ck_assert_int_gt(refused, 1000);
}
END_TEST

START_TEST(cpus_get_llvms_names)
{
    ck_assert_str_eq(llvm_names_cpu("AuthenticAMD", 0x19, 0x01), "znver3");
    ck_assert_str_eq(llvm_names_cpu("AuthenticAMD", 0x19, 0x61), "znver4");
    ck_assert_str_eq(llvm_names_cpu("GenuineIntel", 6, 0x8f), "sapphirerapids");
    ck_assert_str_eq(llvm_names_cpu("GenuineIntel", 6, 0), "x86-64");
    ck_assert_str_eq(llvm_names_cpu(NULL, 0, 0), "x86-64");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("formats", &tests);

    tcase_add_test(tests, cells_are_quoted_and_never_formulas);
    tcase_add_test(tests, no_separator_uncovers_a_formula);
    tcase_add_test(tests, any_text_survives_yaml);
    tcase_add_test(tests, bombs_are_refused);
    tcase_add_test(tests, damage_stays_in_its_document);
    tcase_add_test(tests, cpus_get_llvms_names);
    return suite;
}
