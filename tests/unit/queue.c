/* The order of the queue, with more workers than a test machine need have. */
#include <stdlib.h>
#include <string.h>

#include "daemon/pool/queue.h"
#include "tests/support/suite.h"

enum { WORKERS = 3 };

static struct queue queue;

static void create(void)
{
    queue_init(&queue, WORKERS, 0);
}

static void destroy(void)
{
    queue_free(&queue);
}

/* Job i is pinned to a random worker, or to none. */
static struct submission *add(const char *submitter, int32_t position, uint32_t count,
                              unsigned *seed)
{
    const struct job_ref ref = id_create(position);
    struct submission *const submission =
        queue_add(&queue, queue_account(&queue, submitter), &ref, count);

    for (uint32_t i = 0; i < count; i++) {
        submission->slots[i].worker =
            (int16_t)(seed ? rand_r(seed) % (WORKERS + 1) - 1 : ANY_WORKER);
        queue_set_state(&queue, submission, i, SLOT_QUEUED);
    }
    return submission;
}

START_TEST(every_job_is_given_once_and_to_its_worker)
{
    unsigned seed = 1;
    size_t given = 0;

    for (int i = 0; i < 20; i++) {
        add(i % 2 ? "a" : "b", POSITION_WHOLE_BATCH, 50, &seed);
        add(i % 3 ? "a" : "c", POSITION_SINGLE, 1, &seed);
    }
    for (int turn = 0; turn < 10000; turn++) {
        const int worker = rand_r(&seed) % WORKERS;
        uint32_t index = 0;
        struct submission *const next = queue_next(&queue, worker, turn % 2, &index);
        if (!next)
            continue;
        ck_assert_int_eq(next->slots[index].state, SLOT_QUEUED);
        ck_assert(next->slots[index].worker == ANY_WORKER || next->slots[index].worker == worker);
        queue_charge(&queue, next, rand_r(&seed) % 1000);
        queue_set_state(&queue, next, index, SLOT_TAKEN);

        const bool given_back = rand_r(&seed) % 10 == 0;
        queue_set_state(&queue, next, index, given_back ? SLOT_QUEUED : SLOT_ENDED);
        given += !given_back;
    }
    ck_assert_uint_eq(given, 1020);
    ck_assert_uint_eq(queue.unended, 0);
}
END_TEST

START_TEST(batches_share_time_and_a_newcomer_starts_level)
{
    struct submission *const slow = add("", POSITION_WHOLE_BATCH, 1000, NULL);

    slow->served_us = 1000000;
    struct submission *const quick = add("", POSITION_WHOLE_BATCH, 1000, NULL);
    for (int turn = 0; turn < 110; turn++) {
        uint32_t index = 0;
        struct submission *const next = queue_next(&queue, 0, false, &index);
        queue_charge(&queue, next, next == slow ? 1000 : 100);
        queue_set_state(&queue, next, index, SLOT_ENDED);
    }
    ck_assert_uint_eq(slow->queued, 990);
    ck_assert_uint_eq(quick->queued, 900);
}
END_TEST

/* Alternates between a worker's two kinds of lane. Each job of slow takes 10 ms, the rest 1 ms. */
static void run_for(int64_t ms, const char *slow)
{
    for (int turn = 0; ms > 0; turn++) {
        uint32_t index = 0;
        struct submission *const next = queue_next(&queue, 0, turn % 2, &index);
        if (!next)
            continue;
        const int64_t cost_ms = strcmp(next->account->name, slow) ? 1 : 10;
        queue_charge(&queue, next, cost_ms * 1000);
        next->account->used_us += cost_ms * 1000;
        queue_set_state(&queue, next, index, SLOT_ENDED);
        ms -= cost_ms;
    }
}

static double used_ms(const char *submitter)
{
    return (double)queue_account(&queue, submitter)->used_us / 1000;
}

START_TEST(submitters_share_time_however_they_submit)
{
    for (int i = 0; i < 10; i++)
        add("many-batches", POSITION_WHOLE_BATCH, 2000, NULL);
    run_for(5000, "");
    add("one-batch", POSITION_WHOLE_BATCH, 5000, NULL);
    for (int i = 0; i < 1000; i++)
        add("slow-singles", POSITION_SINGLE, 1, NULL);
    run_for(6000, "slow-singles");
    ck_assert_double_eq_tol(used_ms("many-batches"), 5000 + 2000, 60);
    ck_assert_double_eq_tol(used_ms("one-batch"), 2000, 60);
    ck_assert_double_eq_tol(used_ms("slow-singles"), 2000, 60);
}
END_TEST

START_TEST(time_on_workers_that_nobody_else_could_use_is_forgiven)
{
    struct submission *const wide = add("wide", POSITION_WHOLE_BATCH, 5000, NULL);

    add("narrow", POSITION_WHOLE_BATCH, 5000, NULL);
    for (int i = 0; i < 3600; i++)
        queue_charge(&queue, wide, 1000000);
    run_for(4000, "");
    ck_assert_double_eq_tol(used_ms("wide"), 1000, 10);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("queue", &tests);

    tcase_add_checked_fixture(tests, create, destroy);
    tcase_add_test(tests, every_job_is_given_once_and_to_its_worker);
    tcase_add_test(tests, batches_share_time_and_a_newcomer_starts_level);
    tcase_add_test(tests, submitters_share_time_however_they_submit);
    tcase_add_test(tests, time_on_workers_that_nobody_else_could_use_is_forgiven);
    return suite;
}
