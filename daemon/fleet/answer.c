#include "daemon/fleet/answer.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/report.h"
#include "daemon/store/clock.h"
#include "daemon/store/text.h"
#include "proto/bulk_json.h"
#include "proto/macros.h"

enum { LONGEST_USE_SECONDS = 86400 };

/* One without work counts as a failed try, so that the job does not come back for ever. */
char *answer_write(const json_t *work, int64_t used_us)
{
    json_t *const answer = json_pack("{sI sO*}", "used_us", (json_int_t)used_us, "work", work);
    char *const text = bulk_json_dump(answer, JSON_COMPACT);

    json_decref(answer);
    return text;
}

bool answer_may_join(const struct answer *answer, const struct answer *first)
{
    return !strcmp(answer->ticket.owner, first->ticket.owner) &&
           json_equal(answer->host, first->host);
}

size_t answer_bundle_bytes(size_t count, size_t text_bytes)
{
    return REPORT_MOST_HOST_BYTES + count * SUBJECT_SIZE + text_bytes;
}

char *answer_bundle(const struct answer *const *answers, size_t count)
{
    char *const host = bulk_json_dump(answers[0]->host, JSON_COMPACT);
    struct text_buffer text = {0};

    if (host && text_buffer_open(&text)) {
        fprintf(text.out, "{\"host\":%s,\"answers\":", host);
        for (size_t i = 0; i < count; i++)
            fprintf(text.out, "%c\"%s\":%s", i ? ',' : '{',
                    protocol_subject(SUBJECT_RESULTS, &answers[i]->ticket).text, answers[i]->text);
        fputs("}}", text.out);
    }
    free(host);
    return text_buffer_close(&text);
}

bool answer_open_bundle(json_t *bundle, json_t **host, json_t **answers, struct error *err)
{
    *host = json_object_get(bundle, "host");
    *answers = json_object_get(bundle, "answers");
    if (!json_object_size(*answers))
        return error_set(err, ERROR_INVALID, "the message holds no answer");
    return report_check_host(*host, err);
}

bool answer_read(struct store *store, json_t *answer, const struct job_ref *ref,
                 struct answer_contents *out, struct error *err)
{
    const json_int_t used_us = json_integer_value(json_object_get(answer, "used_us"));
    json_t *const work = json_object_get(answer, "work");

    *out =
        (struct answer_contents){.used_us = CLAMP(used_us, 0, LONGEST_USE_SECONDS * US_PER_SECOND)};
    return id_is_comparison(ref) ? remeasure_import(store, ref, work, &out->items, err)
                                 : report_read(work, &out->result, &out->outcome, err);
}

void answer_free(struct answer_contents *contents)
{
    result_free(&contents->result);
    item_list_free(&contents->items);
}
