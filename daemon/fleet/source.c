#include "daemon/fleet/source.h"

#include <stdio.h>
#include <string.h>

#include "proto/macros.h"

enum { PULL_US = 2000000 };

struct source source_of(const char *target, bool bulk)
{
    struct source source = {.prefix = protocol_orders(target, bulk)};

    sscanf(source.prefix.text, SUBJECT_JOBS "%63[^.]", source.consumer);
    return source;
}

/* All pulls that are open expire together. The server serves them in turns, so nothing else would
 * tell how much of one was left. */
struct pull source_plan(struct source *source, size_t wanted, int64_t now_us)
{
    const size_t share = MIN_OF(wanted, SOURCE_MOST_ASKED);

    if (now_us >= source->asked_until_us) {
        source->asked = 0;
        source->asked_until_us = now_us + PULL_US;
    }
    /* Few large pulls cost less than many small ones. */
    const size_t count = 2 * source->asked <= share ? share - source->asked : 0;
    source->asked += count;
    return (struct pull){count, source->asked_until_us - now_us};
}

bool source_note_delivery(struct source *source, const char *subject)
{
    if (strncmp(subject, source->prefix.text, strlen(source->prefix.text)) != 0)
        return false;
    source->asked -= source->asked > 0;
    return true;
}
