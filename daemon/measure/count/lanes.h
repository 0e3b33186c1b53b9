/* How many elements a vector instruction works on, and what can switch them off. Pure. */
#pragma once

#include "daemon/measure/decode.h"

struct lanes {
    uint8_t available;  /* 0 for a scalar instruction without a mask */
    ZydisRegister mask; /* k1 to k7, a vector whose signs are the mask, or ZYDIS_REGISTER_NONE */
    ZydisMnemonic mask_reader; /* copies the mask to a 32-bit register, or kmovq to a 64-bit one */
};

struct lanes lanes_of(const struct instruction *instruction);
