/* What a machine asks of a consumer, against a model of the server's waiting pulls. */
#include <stdlib.h>

#include "daemon/fleet/source.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

enum { STEPS = 1000 };

static struct {
    size_t left;
    int64_t expires_us;
} pulls[STEPS];

static size_t count_open(int64_t now_us)
{
    size_t open = 0;

    for (size_t i = 0; i < STEPS; i++)
        open += pulls[i].expires_us > now_us ? pulls[i].left : 0;
    return open;
}

START_TEST(the_server_always_holds_about_what_is_wanted_and_never_more)
{
    const size_t wanted = (size_t[]){1, 2, 16, 400}[_i], most = MIN_OF(wanted, SOURCE_MOST_ASKED);
    struct source source = source_of("host:lab1", true);
    int64_t now_us = 1;

    srand48(_i);
    for (size_t step = 0; step < STEPS; step++) {
        now_us += lrand48() % 300000;
        for (size_t i = 0; i < step; i++) {
            while (pulls[i].left && pulls[i].expires_us > now_us && lrand48() % 4) {
                pulls[i].left--;
                ck_assert(source_note_delivery(&source, source.prefix.text));
            }
        }
        const struct pull plan = source_plan(&source, wanted, now_us);

        pulls[step].left = plan.count;
        pulls[step].expires_us = now_us + plan.lasts_us;
        ck_assert_int_gt(plan.lasts_us, 0); /* for the server, 0 is for ever */
        ck_assert_uint_le(count_open(now_us), most);
        ck_assert_uint_gt(2 * count_open(now_us), most);
    }
    ck_assert(!source_note_delivery(&source, protocol_orders("host:lab1", false).text));
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("pulls", &tests);

    tcase_add_loop_test(tests, the_server_always_holds_about_what_is_wanted_and_never_more, 0, 4);
    return suite;
}
