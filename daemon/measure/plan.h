/* What the daemon tells a child: the start of their shared memory. Needs no C library. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "daemon/measure/address_map.h"
#include "daemon/measure/mapping.h"
#include "daemon/measure/statistics.h"

enum general_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    GENERAL_COUNT = 16,
    FS_BASE = GENERAL_COUNT,
    GS_BASE,
    ADDRESS_REGISTER_COUNT,
};

enum { MAX_STARTS = 4 };

/* An array further on in the shared memory, by its distance from the plan. */
struct span {
    uint32_t offset, count;
};

/* The displacement of a RIP-relative operand, which each copy rewrites to reach target. */
struct fixup {
    uint32_t offset;
    uint32_t next_instruction;
    uint64_t target;
};

struct plan_code {
    struct span bytes;
    struct span fixups;
};

/* Bytes laid over a page's fill. */
struct overlay {
    uint64_t address, size;
    uint64_t same_as; /* address of the earlier overlay that is this same memory, or 0 */
    /* count bytes that repeat; a line's length more follows them, so any line is one copy. */
    struct span pattern;
};

struct refill {
    struct address_range part;
    uint64_t mapping; /* its index */
};

/* Code in a mapping that runs in place of a single repetition, and ends by jumping to its end. */
struct stand_in {
    struct address_range code;
    uint64_t entry; /* 0 for none */
};

/* The layout of this is known to enter.S. */
struct general_state {
    uint64_t registers[ADDRESS_REGISTER_COUNT];
    uint64_t flags;
};

/* What a snippet that ran once left in the registers. */
struct final_state {
    struct general_state general;
    uint8_t xmm0[16];
    uint8_t st0[10];
    uint8_t x87_tags; /* a bit for each register in use */
};

/* One choice of starting values. The child takes the first with which the snippet runs well. */
struct plan_start {
    struct general_state state;
    enum page_fill fill; /* outside the zones */
    uint32_t walk_pages; /* new pages that later repetitions may touch, and stay in L1D */
    struct span slots;   /* overlays on the pages that are mapped on demand, in address order */
};

struct plan {
    struct plan_code code, init;
    uint64_t code_address;
    uint32_t code_capacity; /* a page for struct harness_control follows */
    uint32_t alignment_offset;
    bool fixed_code_address; /* the job gave it, so the code stays where it is */
    bool keeps_flags;        /* the loop must leave every flag alone, not just the carry */
    bool has_loads;
    bool bypasses_caches;
    bool may_be_learned;  /* by predictors or caches, since every pass starts from the same state */
    bool restores_memory; /* the snippet stores, and could tell that it has */
    bool moves_segments;  /* the snippet can change its FS or GS base */

    struct plan_start starts[MAX_STARTS];
    uint32_t start_count;
    struct span fpu_image;   /* for XRSTOR; empty if the snippet uses no such register */
    uint64_t fpu_components; /* 0 on a CPU that has only FXRSTOR */
    uint64_t float_fill;     /* eight bytes of a FILL_FLOATS page */
    struct span job_memory;  /* overlays on pages of zeroes that exist from the start, in order */
    bool fixed_memory;       /* no page is added but of the stack and the scratch */
    bool has_scratch;
    bool is_call;
    uint8_t lead_in;
    struct span mappings; /* their bytes are at their addresses in the child */
    struct span refills;

    bool once; /* time nothing: run one repetition, and copy read_ranges to read_bytes */
    struct span read_ranges;
    struct stand_in stand_in;

    bool looped;
    bool fixed_unroll;
    uint32_t unroll;
    uint32_t fixed_loops;     /* or 0 */
    uint32_t max_repetitions; /* in one pass, or 0 */

    uint32_t fixed_samples; /* or 0 */
    enum job_aggregate aggregate;
    float precision;
    bool fixed_precision; /* the job asked for it */
    float probe_limit;    /* above this many cycles a probe operation, the core is being shared */
    uint64_t ticks_per_ms;
    uint32_t timeout_ms;

    /* Of struct perf_event_attr: the cycle counter if has_clock, validation events, the job's. */
    struct span events;
    bool has_clock;
    uint32_t first_job_event;
    uint32_t group_limit; /* of events that count at once */

    /* Room for the child's answer. */
    struct span report, samples, pages, counts, read_bytes;
    struct span bodies; /* the same pages as at code_address, where they cannot be written */
    uint64_t shared_size;
};

#define PLAN_ARRAY(plan, type, span) ((type *)((uintptr_t)(plan) + (span).offset))
