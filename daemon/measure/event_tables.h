/* The events that each CPU family offers for the validation counters and for mode uops. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/result.h"

struct table_event {
    const char *key;  /* its name in a result; NULL for a validation counter */
    const char *name; /* as libpfm4 spells it; NULL if the family has no such event */
    uint64_t code;    /* unit mask << 8 | event select */
};

struct event_family {
    const char *name;
    const char *libpfm_table; /* NULL if libpfm4 4.13 has none for this core */
    /* By enum validation_counter. Instructions and branch misses are left out: the kernel's
     * generic events count them on every CPU. */
    const struct table_event *validation;
    const struct table_event *uops; /* the total first; ends at a NULL name */
};

enum cpu_vendor { VENDOR_OTHER, VENDOR_INTEL, VENDOR_AMD };

struct cpu_identity {
    enum cpu_vendor vendor;
    uint32_t family, model, stepping;
    bool efficiency_core;
};

/* NULL for a CPU without a table. */
const struct event_family *event_family_of(const struct cpu_identity *cpu);

/* Every family in turn; NULL past the last. */
const struct event_family *event_family_at(size_t index);

/* The family's event of that name, in any case and with '.' or ':' before a unit mask; or NULL. */
const struct table_event *event_family_find(const struct event_family *family, const char *name);
