/* Which job of the head is held against which of the base. Pure. */
#pragma once

#include "daemon/history/item.h"

/* Takes each side's newest job of each name, mode, set of inputs and CPU; of the base, the newest
 * that is done if there is one. Jobs of one name that find no such partner are paired with each
 * other, so that the difference can be named. The pairs are in order of name. The caller frees
 * them; NULL when out of memory. */
struct pair *pairing_match(const struct stored_jobs *base, const struct stored_jobs *head,
                           size_t *count);
