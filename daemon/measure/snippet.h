/* Machine code ready to measure, with the starting state that its job and annotations fix. */
#pragma once

#include "proto/job.h"

/* Owns all that it points to. */
struct snippet {
    struct bytes code; /* never empty */
    struct bytes init; /* may be empty */
    struct register_set registers;
    struct memory_map memory;
    bool fixed_memory;   /* only memory, a stack and any scratch exist; no page is added */
    bool scratch_in_rdi; /* rdi points to 1 MiB of zeroes, unless registers gives it a value */
    struct job_controls controls;
};

/* Accepts a zeroed snippet. */
void snippet_free(struct snippet *snippet);
