/* Parsers of the HTTP layer. */
#include <stdlib.h>
#include <string.h>

#include "daemon/http/body.h"
#include "daemon/http/timestamp.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

START_TEST(times_are_read_in_each_form)
{
    static const char *const same[] = {"2027-01-31T09:30:00Z",
                                       "2027-01-31t09:30z",
                                       "2027-01-31 09:30:00.000",
                                       "2027-01-31T11:30:00+02:00",
                                       "2027-01-31T11:30:00 0200",
                                       "2027-01-31T04:00:00-05:30",
                                       "1801387800"};
    static const char *const wrong[] = {"",
                                        "2027",
                                        "20270131",
                                        "31/01/2027",
                                        "01-02-27",
                                        "2027-02-30",
                                        "2027-01-31T25:00",
                                        "2027-01-31T09:30:00 UTC",
                                        "1801387800000"};
    int64_t us = 0;

    for (size_t i = 0; i < COUNT_OF(same); i++)
        ck_assert_msg(timestamp_parse(same[i], &us) && us == 1801387800000000, "%s", same[i]);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        ck_assert_msg(!timestamp_parse(wrong[i], &us), "%s", wrong[i]);
    ck_assert(timestamp_parse("1970-01-02", &us) && us == 86400000000);
    ck_assert(timestamp_parse("1970-01-01T00:00:01.0000259Z", &us) && us == 1000025);
}
END_TEST

static bool collect(void *jobs, json_t *job, const struct batch_entry *entry, struct error *err)
{
    (void)entry;
    return json_array_append(jobs, job) == 0 || error_out_of_memory(err);
}

START_TEST(the_batch_scanner_agrees_with_jansson_on_damaged_text)
{
    static const char clean[] =
        "{ \"jobs\" :\r\n[{\"a\":\"]}\\\"\xc3\xa9\"} ,{\"b\":[1,{}]},\t12,null,{}]}\n";
    static const char damage[] = "{}[],:\" \n\\1a";
    unsigned seed = 1;
    int accepted = 0;

    for (int round = 0; round < 20000; round++) {
        const size_t size = sizeof clean - 1 - (size_t)(round % 8 ? 0 : rand_r(&seed) % 20);
        char *const text = memcpy(malloc(size), clean, size);
        json_t *const jobs = json_array();
        struct batch batch = {0};
        struct error err;

        for (int edits = rand_r(&seed) % 3; edits > 0; edits--)
            text[(size_t)rand_r(&seed) % size] = damage[(size_t)rand_r(&seed) % strlen(damage)];
        json_t *const whole = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
        const json_t *const expected =
            json_object_size(whole) == 1 ? json_object_get(whole, "jobs") : NULL;
        const bool ok = body_parse_batch(text, size, collect, jobs, &batch, &err);

        ck_assert_msg(ok ? json_equal(jobs, expected) : !json_array_size(expected), "%.*s",
                      (int)size, text);
        accepted += ok;
        body_free_batch(&batch);
        json_decref(whole);
        json_decref(jobs);
        free(text);
    }
    ck_assert_int_gt(accepted, 5000);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("request_parts", &tests);

    tcase_add_test(tests, times_are_read_in_each_form);
    tcase_add_test(tests, the_batch_scanner_agrees_with_jansson_on_damaged_text);
    return suite;
}
