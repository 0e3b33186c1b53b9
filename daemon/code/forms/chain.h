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

/* Every other dependency between the copies is broken or spread out. False if it cannot be
 * encoded; else the caller frees out->snippet. */
bool chain_build(const struct subject *subject, const struct pair *pair, struct chain *out);
