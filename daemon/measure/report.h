/* What a child tells the daemon. A snippet can overwrite all of it. Needs no C library. */
#pragma once

#include "daemon/measure/layout.h"

enum report_stage {
    STAGE_SETTING_UP,
    STAGE_SETUP_FAILED,
    STAGE_RUNNING, /* submitted code has had its first turn */
    STAGE_FAULTED,
    STAGE_FINISHED,
};

enum setup_step { SETUP_CODE, SETUP_MEMORY, SETUP_CONFINEMENT };

enum fault_place {
    PLACE_CODE,
    PLACE_INIT,
    PLACE_ELSEWHERE, /* the snippet jumped away */
    PLACE_HARNESS,   /* between passes */
};

/* Why a page fault was not answered with a page. */
enum page_refusal {
    REFUSAL_NONE,
    REFUSAL_UNMAPPABLE,
    REFUSAL_FIXED_MEMORY,
    REFUSAL_PAGE_LIMIT,
    REFUSAL_WALK, /* no fault of the snippet: the pass has grown past L1D */
};

struct fault {
    int32_t signal, code;
    uint32_t trap;       /* the CPU's exception vector */
    uint32_t trap_error; /* and its error code */
    enum page_refusal refusal;
    enum fault_place place;
    uint32_t offset;     /* within the snippet; after the instruction for a trap or system call */
    uint64_t repetition; /* how many had ended in this pass */
    uint64_t address, rip;
    uint64_t registers[ADDRESS_REGISTER_COUNT];
};

struct sample {
    float cycles;   /* a repetition, from the difference of the two passes */
    float average;  /* a repetition, from the long pass less an empty one */
    float ticks;    /* a repetition, in TSC ticks */
    float mismatch; /* the most by which the reference chains around it disagree, as a fraction */
    float probe;    /* the slower probe around it, in cycles an operation */
    uint32_t interruptions; /* context switches and page faults */
};

enum count_state { COUNT_NOT_READ, COUNT_NOT_OPENED, COUNT_NOT_SCHEDULED, COUNT_READ };

enum { MAX_COUNT_SAMPLES = 15 };

struct count {
    enum count_state state;
    int32_t open_errno;
    uint64_t total; /* over the timed passes of all samples */
    uint32_t sample_count;
    float samples[MAX_COUNT_SAMPLES]; /* a repetition */
};

struct report {
    enum report_stage stage;
    enum setup_step failed_step;
    int32_t failed_errno;
    struct fault fault; /* also where the snippet was when its time ran out */

    uint32_t start; /* index into the plan's starts */
    uint32_t page_count;
    struct shape shape;
    float single_cycles; /* of one repetition that overlaps with no other */
    uint32_t sample_count;
    uint32_t counter_passes;
    uint32_t counted_cycles;  /* the clock was the cycle counter */
    uint32_t memory_wandered; /* a pass stored where none before it had */
    uint32_t pass_is_learned; /* each longer pass that was tried took more time a repetition */
    uint32_t still_learning;  /* calls got faster until the end of their warming */
    uint64_t context_switches, page_faults;
    struct final_state final; /* of a plan that runs once */
};
