/* Independent copies, whose time is a throughput. Pure. */
#pragma once

#include "daemon/code/forms/draft.h"

struct copies_style {
    /* Before each copy, this many breakers for each place that would carry a result over from the
     * last. A second shows what the first costs. */
    uint8_t breakers;
    bool breaks_all; /* also for the results that go round the registers */
};

struct copies {
    struct snippet snippet;
    uint32_t count;
    uint32_t turn;  /* copies after which a result's register is used again */
    bool exchanges; /* an x87 exchange after each copy brings another st0 */
};

/* Whether copies without breakers would fault, or drift to other values or stack heights. */
bool copies_need_breakers(const struct subject *subject);

/* Whether, without breakers, each may wait for the last through a fixed register or the flags. */
bool copies_may_chain(const struct subject *subject);

/* False if it cannot be encoded; else the caller frees out->snippet. The breakers of an x87
 * instruction are the pushes and pops around it, and come only once. */
bool copies_build(const struct subject *subject, struct copies_style style, struct copies *out);
