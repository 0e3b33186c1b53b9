/* Dependent chains, whose time is a latency. Pure. */
#pragma once

#include "daemon/code/forms/partners.h"

/* The headline is the longest pair of the first kind that a form has. */
enum pair_kind {
    PAIR_REGISTER,
    PAIR_STORE, /* into memory */
    PAIR_FLAGS,
    PAIR_ADDRESS,
    PAIR_MERGE, /* from a write mask, or from the part of a register that survives */
    PAIR_KIND_COUNT,
};

enum { MAX_PAIRS = 48 };

/* A source of the subject, and a result. */
struct pair {
    const struct place *from, *to;
    enum pair_kind kind;
    struct way_back way;
};

/* The pairs that can be chained, in a fixed order. Returns their number. */
size_t chain_list_pairs(const struct subject *subject, struct pair out[MAX_PAIRS]);

/* Whether the subject has both an input and a result, though there may be no way back. */
bool chain_has_dependency(const struct subject *subject);

struct chain {
    struct snippet snippet;
    uint32_t steps; /* copies of the subject, each with its way back */
    bool exchanges; /* x87 exchanges lie on the chain, and their time is not known */
};

/* The registers that source and result go round, if they need no partner. A register is then never
 * both, which would be a zero idiom. */
enum ring {
    RING_WIDE = 4, /* what the result inherits from its old value is too old to matter */
    /* Some cores run an instruction where its old result was made, and a source from elsewhere is
     * a cycle late. Here both are made in one place. */
    RING_TIGHT = 2,
};

/* Whether RING_TIGHT gives another chain, which may be faster. */
bool chain_has_tight_ring(const struct subject *subject, const struct pair *pair);

/* Every other dependency between the copies is broken or spread out. False if it cannot be
 * encoded; else the caller frees out->snippet. */
bool chain_build(const struct subject *subject, const struct pair *pair, enum ring ring,
                 struct chain *out);
