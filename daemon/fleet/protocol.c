#include "daemon/fleet/protocol.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

enum { TICKET_TOKENS = 3, PACE_MEMORY = 16 };

struct subject protocol_subject(const char *prefix, const struct ticket *ticket)
{
    struct subject subject;
    char id[JOB_ID_SIZE];

    id_format(&ticket->ref, id);
    snprintf(subject.text, sizeof subject.text, "%.100s%s.%s.%" PRIu32, prefix, ticket->owner, id,
             ticket->attempt);
    return subject;
}

bool protocol_is_daemon_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == HASH_TEXT_SIZE - 1 && !text[HASH_TEXT_SIZE - 1];
}

bool protocol_read_ticket(const char *subject, struct ticket *out)
{
    char text[SUBJECT_SIZE];
    const char *tokens[TICKET_TOKENS];
    char *end = NULL;

    if (snprintf(text, sizeof text, "%s", subject) >= (int)sizeof text)
        return false;
    for (size_t i = TICKET_TOKENS; i-- > 0;) {
        char *const dot = strrchr(text, '.');
        if (!dot)
            return false;
        *dot = '\0';
        tokens[i] = dot + 1;
    }
    if (!protocol_is_daemon_id(tokens[0]) || !id_parse_task(tokens[1], &out->ref))
        return false;
    memcpy(out->owner, tokens[0], sizeof out->owner);
    out->attempt = (uint32_t)strtoul(tokens[2], &end, 10);
    return !*end;
}

struct subject protocol_orders(const char *target, bool bulk)
{
    struct subject prefix;
    char hash[HASH_TEXT_SIZE];

    hex_hash(target, strlen(target), hash);
    snprintf(prefix.text, sizeof prefix.text, SUBJECT_JOBS "%.*s-%.16s-%s.",
             (int)strcspn(target, ":"), target, hash, bulk ? "bulk" : "single");
    return prefix;
}

int protocol_compare_jobs(const void *a, const void *b)
{
    const struct job_ref *const first = &((const struct ticket *)a)->ref;
    const struct job_ref *const second = &((const struct ticket *)b)->ref;
    const int order = strcmp(first->submission, second->submission);

    return order ? order
                 : (first->position > second->position) - (first->position < second->position);
}

int64_t protocol_update_pace(int64_t pace_us, int64_t used_us)
{
    return MAX_OF(pace_us ? pace_us + (used_us - pace_us) / PACE_MEMORY : used_us, 1);
}

size_t protocol_jobs_in(int64_t span_us, int64_t pace_us, size_t least, size_t most)
{
    return pace_us ? CLAMP((size_t)(span_us / pace_us), least, most) : least;
}
