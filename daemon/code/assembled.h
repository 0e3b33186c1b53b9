/* Reads the object that GNU as wrote, which is untrusted. Safe from any thread. */
#pragma once

#include "proto/hex.h"

enum assembled_fault {
    ASSEMBLED_OK,
    ASSEMBLED_MALFORMED,
    ASSEMBLED_TOO_LARGE,
    ASSEMBLED_CUT_SHORT, /* the end symbol is missing */
    ASSEMBLED_UNDEFINED, /* the code at offset uses name, which nothing defines */
    ASSEMBLED_ABSOLUTE,  /* the code at offset needs an address that only a linker knows */
    ASSEMBLED_OUTSIDE,   /* the section called name holds code or data */
};

struct assembled {
    enum assembled_fault fault;
    struct bytes code; /* without a fault: .text, inside the object, its own labels resolved */
    char name[64];
    uint64_t offset;
};

/* Changes object in place. */
struct assembled assembled_read(const struct bytes *object, const char *end_symbol);
