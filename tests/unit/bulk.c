/* The quick ways through JSON and base64, against jansson and libsodium. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "proto/bulk_json.h"
#include "proto/hex.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

static size_t below(size_t limit)
{
    return (size_t)lrand48() % limit;
}

static json_t *random_string(void)
{
    static const char *const oddities[] = {"\"", "\\", "\n", "é", "]", ":", "\x7f", "/"};
    const size_t length = below(2) ? below(4) : 1000 + below(100);
    char text[1200];

    for (size_t i = 0; i < length; i++)
        text[i] = (char)('a' + below(26));
    text[length] = '\0';
    const int cut = (int)below(length + 1);
    return json_sprintf("%.*s%s%s", cut, text, below(3) ? "" : oddities[below(COUNT_OF(oddities))],
                        text + cut);
}

static json_t *random_scalar(void)
{
    json_t *const choices = json_pack("[f f I I I I b n]", drand48(), 1e20 * drand48(),
                                      (json_int_t)below(12), (json_int_t)mrand48() * lrand48(),
                                      (json_int_t)INT64_MAX, (json_int_t)INT64_MIN, (int)below(2));
    json_t *const chosen = json_incref(json_array_get(choices, below(json_array_size(choices))));

    json_decref(choices);
    return chosen;
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_t *random_json(int depth)
{
    const size_t kind = below(depth ? 6 : 3);

    if (kind < 3)
        return kind ? random_scalar() : random_string();
    json_t *const json = kind == 3 ? json_array() : json_object();
    for (size_t left = below(5); left; left--) {
        json_t *const key = random_string(), *const member = random_json(depth - 1);

        if (kind == 3)
            json_array_append_new(json, member);
        else
            json_object_set_new(json, json_string_value(key), member);
        json_decref(key);
    }
    return json;
}

static void assert_reads_alike(const char *text, size_t size, size_t flags)
{
    json_error_t ours, theirs;
    json_t *const got = bulk_json_load(text, size, flags, &ours);
    json_t *const wanted = json_loadb(text, size, flags, &theirs);

    ck_assert(wanted ? json_equal(got, wanted) : !got);
    ck_assert_int_eq(ours.position, theirs.position);
    ck_assert_str_eq(ours.text, theirs.text);
    json_decref(got);
    json_decref(wanted);
}

START_TEST(json_is_written_and_read_as_jansson_does)
{
    static const size_t flags[] = {JSON_DECODE_ANY, JSON_REJECT_DUPLICATES,
                                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK};

    srand48(1);
    for (int round = 0; round < 500; round++) {
        json_t *const json = random_json(3);
        char *const ours = bulk_json_dump(json, JSON_COMPACT | JSON_ENCODE_ANY);
        char *const theirs = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
        char *const spaced = json_dumps(json, JSON_INDENT(1) | JSON_ENCODE_ANY), *text = NULL;
        const size_t size = (size_t)asprintf(&text, " %s\n%s", spaced, below(2) ? "" : ours);

        ck_assert(!strcmp(ours, theirs));
        assert_reads_alike(ours, strlen(ours), JSON_DECODE_ANY);
        for (size_t i = 0; i < COUNT_OF(flags); i++) {
            assert_reads_alike(text, size, flags[i]);
            assert_reads_alike(text, below(size), flags[i]);
            text[below(size)] = "\"\\]{:\0\xff"[below(7)];
        }
        free(text);
        free(spaced);
        free(theirs);
        free(ours);
        json_decref(json);
    }
}

START_TEST(a_repeated_key_and_very_many_long_strings_are_read_as_jansson_does)
{
    json_t *const many = json_array();
    char *text = NULL;
    const int size = asprintf(&text, "{\"a\":\"%2000d\",\"b\":\"%2000d\",\"a\":\"\"}", 1, 2);

    assert_reads_alike(text, (size_t)size, 0);
    assert_reads_alike(text, (size_t)size, JSON_REJECT_DUPLICATES);
    free(text);
    for (int i = 0; i < 300; i++)
        json_array_append_new(many, json_sprintf("%2000d", i));
    text = bulk_json_dump(many, JSON_COMPACT);
    assert_reads_alike(text, strlen(text), 0);
    free(text);
    json_decref(many);
}

START_TEST(any_few_tokens_are_read_as_jansson_does)
{
    static const char *const tokens[] = {
        "[", "]", "{", "}",  ",",  ":",    " ",    "\"a\"",       "\"a\":",    "\"\\u0061\":",
        "0", "1", "-", ".5", "e3", "true", "\xff", "\"\\u0000\"", "999999999", "\""};

    srand48(3);
    for (int round = 0; round < 30000; round++) {
        char text[128], *end = stpcpy(text, round % 2 ? "[" : "{\"a\":");

        for (size_t left = below(6); left; left--)
            end = stpcpy(end, tokens[below(COUNT_OF(tokens))]);
        end = stpcpy(end, round % 2 ? "]" : "}");
        assert_reads_alike(text, (size_t)(end - text), below(2) ? JSON_REJECT_DUPLICATES : 0);
    }
}

static void assert_decodes_alike(const char *text)
{
    uint8_t wanted[64];
    size_t size = 0;
    struct bytes got;
    const bool sound = !sodium_base642bin(wanted, sizeof wanted, text, strlen(text), " \t\r\n",
                                          &size, NULL, sodium_base64_VARIANT_ORIGINAL);

    ck_assert_int_eq(hex_parse_base64(text, &got, &(struct error){0}), sound);
    ck_assert(!sound || (got.size == size && !memcmp(got.data, wanted, size)));
    free(got.data);
}

START_TEST(base64_is_written_and_read_as_libsodium_does)
{
    srand48(2);
    for (int round = 0; round < 3000; round++) {
        uint8_t bytes[40];
        char wanted[64], changed[80];
        const size_t size = below(sizeof bytes);

        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)lrand48();
        json_t *const text = hex_base64_json(bytes, size);
        sodium_bin2base64(wanted, sizeof wanted, bytes, size, sodium_base64_VARIANT_ORIGINAL);
        ck_assert_str_eq(json_string_value(text), wanted);
        ck_assert_uint_eq(json_string_length(text), strlen(wanted));
        assert_decodes_alike(wanted);

        const int cut = (int)below(strlen(wanted) + 1);
        snprintf(changed, sizeof changed, "%.*s%c%s", cut, wanted, "\n =-A"[below(5)],
                 wanted + cut);
        assert_decodes_alike(changed);
        json_decref(text);
    }
}

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("bulk", &tests);

    tcase_add_test(tests, json_is_written_and_read_as_jansson_does);
    tcase_add_test(tests, a_repeated_key_and_very_many_long_strings_are_read_as_jansson_does);
    tcase_add_test(tests, any_few_tokens_are_read_as_jansson_does);
    tcase_add_test(tests, base64_is_written_and_read_as_libsodium_does);
    return suite;
}
