/* Finds how much stack a function uses, from its instructions in address order. Pure. */
#pragma once

#include "daemon/measure/decode.h"

/* Depths are in bytes below rsp on entry. Start with zeroes, and depths. */
struct frame {
    int64_t size; /* the greatest depth, the red zone included */
    bool dynamic; /* rsp also moves by a number that only running tells */

    int64_t depth, rbp_depth, depth_at_dispatch;
    bool has_rbp;
    int32_t *depths; /* zeroed, one for each byte of the code: 1 + the depth at a branch to it */
};

/* follows_branch: the instruction before it does not fall through to it. */
void frame_add(struct frame *frame, const struct instruction *instruction, size_t code_size,
               bool follows_branch);
