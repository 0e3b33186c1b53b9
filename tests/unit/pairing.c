/* Random sets of jobs: every benchmark of each side ends in exactly one pair. */
#include "daemon/history/pairing.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/suite.h"

enum { MOST_JOBS = 12 };

static struct stored_jobs random_jobs(struct stored_job *jobs)
{
    static char *const words[] = {"a", "b", "c"};
    const size_t count = lrand48() % (MOST_JOBS + 1);

    for (size_t i = 0; i < count; i++)
        jobs[i] = (struct stored_job){.ended = (int64_t)(count - i),
                                      .state = lrand48() % 4 ? STATE_DONE : STATE_FAILED,
                                      .name = words[lrand48() % 3],
                                      .inputs = {lrand48() % 2 ? 'i' : '\0'},
                                      .cpu_model = words[lrand48() % 2],
                                      .core_type = ""};
    return (struct stored_jobs){.items = jobs, .count = count};
}

static bool alike(const struct stored_job *a, const struct stored_job *b)
{
    return a && b && a->name == b->name && a->cpu_model == b->cpu_model &&
           !strcmp(a->inputs, b->inputs);
}

/* The one pair that stands for job. */
static const struct pair *pair_of(const struct stored_job *job, bool is_base,
                                  const struct pair *pairs, size_t count)
{
    const struct pair *found = NULL;

    for (size_t i = 0; i < count; i++) {
        if (alike(job, is_base ? pairs[i].base : pairs[i].head)) {
            ck_assert_ptr_null(found);
            found = &pairs[i];
        }
    }
    ck_assert_ptr_nonnull(found);
    return found;
}

static void check_pairs(const struct stored_jobs *base, const struct stored_jobs *head,
                        const struct pair *pairs, size_t count)
{
    for (const struct stored_job *job = head->items; job < head->items + head->count; job++)
        ck_assert_int_ge(pair_of(job, false, pairs, count)->head->ended, job->ended);
    for (const struct stored_job *job = base->items; job < base->items + base->count; job++) {
        const struct pair *const pair = pair_of(job, true, pairs, count);

        if (job->state == STATE_DONE)
            ck_assert(pair->base->state == STATE_DONE && pair->base->ended >= job->ended);
        for (size_t i = 0; i < head->count; i++)
            if (alike(job, &head->items[i]))
                ck_assert(alike(job, pair->head));
        ck_assert(!pair->head || pair->head->name == job->name);
    }
}

START_TEST(each_benchmark_is_in_one_pair_with_its_like)
{
    struct stored_job base_jobs[MOST_JOBS], head_jobs[MOST_JOBS];

    srand48(3);
    for (int trial = 0; trial < 500; trial++) {
        const struct stored_jobs base = random_jobs(base_jobs), head = random_jobs(head_jobs);
        size_t count = 0;
        struct pair *const pairs = pairing_match(&base, &head, &count);

        check_pairs(&base, &head, pairs, count);
        free(pairs);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("pairing", &tests);

    tcase_add_test(tests, each_benchmark_is_in_one_pair_with_its_like);
    return suite;
}
