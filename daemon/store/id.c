#include "daemon/store/id.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/clock.h"

enum { SUBMISSION_ID_LENGTH = SUBMISSION_ID_SIZE - 1, COMPARISON_MARK = 'x' };

struct job_ref id_create(int32_t position)
{
    struct job_ref ref = {.position = position};
    const uint64_t ms = (uint64_t)clock_now_us(CLOCK_REALTIME) / 1000;
    uint64_t random = 0;

    randombytes_buf(&random, sizeof random);
    snprintf(ref.submission, sizeof ref.submission, "%012" PRIx64 "%016" PRIx64,
             ms & UINT64_C(0xffffffffffff), random);
    return ref;
}

struct job_ref id_ref(const char *submission, int32_t position)
{
    struct job_ref ref = {.position = position};

    memcpy(ref.submission, submission, strnlen(submission, SUBMISSION_ID_LENGTH));
    return ref;
}

bool id_parse_job(const char *text, struct job_ref *out)
{
    char canonical[JOB_ID_SIZE];

    if (strspn(text, "0123456789abcdef") != SUBMISSION_ID_LENGTH)
        return false;
    const char *const rest = text + SUBMISSION_ID_LENGTH;
    *out = id_ref(text, *rest ? (int32_t)strtol(rest + 1, NULL, 10) : POSITION_SINGLE);
    id_format(out, canonical);
    return strcmp(text, canonical) == 0;
}

bool id_parse_batch(const char *text, struct job_ref *out)
{
    if (!id_parse_job(text, out) || out->position != POSITION_SINGLE)
        return false;
    out->position = POSITION_WHOLE_BATCH;
    return true;
}

void id_format(const struct job_ref *ref, char text[JOB_ID_SIZE])
{
    if (ref->position < 0)
        snprintf(text, JOB_ID_SIZE, "%s", ref->submission);
    else
        snprintf(text, JOB_ID_SIZE, "%s-%" PRId32, ref->submission, ref->position);
}

struct job_ref id_create_comparison(void)
{
    struct job_ref ref = id_create(POSITION_WHOLE_BATCH);

    ref.submission[0] = COMPARISON_MARK;
    return ref;
}

bool id_parse_comparison(const char *text, struct job_ref *out)
{
    *out = id_ref(text, POSITION_WHOLE_BATCH);
    return id_is_comparison(out) && strlen(text) == SUBMISSION_ID_LENGTH;
}

bool id_is_comparison(const struct job_ref *ref)
{
    return ref->submission[0] == COMPARISON_MARK;
}

bool id_parse_task(const char *text, struct job_ref *out)
{
    char as_job[JOB_ID_SIZE];

    if (*text != COMPARISON_MARK)
        return id_parse_job(text, out);
    snprintf(as_job, sizeof as_job, "0%s", text + 1);
    if (!id_parse_job(as_job, out))
        return false;
    out->submission[0] = COMPARISON_MARK;
    return true;
}
