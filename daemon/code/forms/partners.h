/* Partners: instructions that lead a result back to an input, and so close a chain. Pure. */
#pragma once

#include "daemon/code/forms/draft.h"

/* One step from a bank to a bank. */
struct partner {
    enum bank from, to;
    bool holds; /* two instructions that leave the input's own value, whatever came */
};

enum { MAX_PARTNERS = 5 };

struct way_back {
    struct partner partners[MAX_PARTNERS];
    size_t count;
};

/* The partners that lead from the subject's result to its source; none if they are one place, or
 * can swap registers from copy to copy. False if no partner can. */
bool partners_find(const struct subject *subject, const struct place *result,
                   const struct place *source, struct way_back *out);

/* Appends a way back. A load reads the slot through the base register alias. */
void partners_write(struct draft *draft, const struct way_back *way, const struct place *result,
                    const struct place *source, int alias, uint32_t slot);

/* The snippet that times a partner of a way back: the partner alone if it stays in its bank, else
 * with the one that leads back. There is none for a load. */
bool partners_build_trip(const struct subject *subject, const struct partner *partner,
                         const struct place *result, const struct place *source,
                         struct snippet *out);

const char *partners_bank_name(enum bank bank);
