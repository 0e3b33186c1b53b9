/* The order of the queue, with more workers than a test machine need have. */
#include <stdlib.h>

#include "daemon/pool/queue.h"
#include "tests/support/suite.h"

enum { WORKERS = 3 };

static struct queue queue;

static void create(void)
{
    ck_assert(queue_init(&queue, WORKERS));
}

static void destroy(void)
{
    queue_free(&queue);
}

/* Job i is pinned to a random worker, or to none. */
static struct submission *add(int32_t position, uint32_t count, unsigned *seed)
{
    const struct job_ref ref = id_create(position);
    struct submission *const submission = queue_add(&queue, &ref, count);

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
        add(POSITION_WHOLE_BATCH, 50, &seed);
        add(POSITION_SINGLE, 1, &seed);
    }
    for (int turn = 0; turn < 10000; turn++) {
        const int worker = rand_r(&seed) % WORKERS;
        uint32_t index = 0;
        struct submission *const next = turn % 2 ? queue_next_single(&queue, worker)
                                                 : queue_next_in_batch(&queue, worker, &index);
        if (!next)
            continue;
        ck_assert_int_eq(next->slots[index].state, SLOT_QUEUED);
        ck_assert(next->slots[index].worker == ANY_WORKER || next->slots[index].worker == worker);
        next->served_us += rand_r(&seed) % 1000;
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
    struct submission *const slow = add(POSITION_WHOLE_BATCH, 1000, NULL);

    slow->served_us = 1000000;
    struct submission *const quick = add(POSITION_WHOLE_BATCH, 1000, NULL);
    for (int turn = 0; turn < 110; turn++) {
        uint32_t index = 0;
        struct submission *const next = queue_next_in_batch(&queue, 0, &index);
        next->served_us += next == slow ? 1000 : 100;
        queue_set_state(&queue, next, index, SLOT_ENDED);
    }
    ck_assert_uint_eq(slow->queued, 990);
    ck_assert_uint_eq(quick->queued, 900);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("queue", &tests);

    tcase_add_checked_fixture(tests, create, destroy);
    tcase_add_test(tests, every_job_is_given_once_and_to_its_worker);
    tcase_add_test(tests, batches_share_time_and_a_newcomer_starts_level);
    return suite;
}
