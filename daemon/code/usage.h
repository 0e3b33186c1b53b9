/* What a stretch of instructions shows without being run. Pure. */
#pragma once

#include "daemon/code/forms/form.h"
#include "daemon/measure/isa.h"

enum { USAGE_MAX_EXTENSIONS = 128 };

/* Start with zeroes. */
struct usage {
    uint32_t instructions, undecoded_bytes;
    uint32_t classes[FORM_CLASS_COUNT];
    uint32_t fences, locked;
    uint32_t widest_vector; /* in bits */
    bool matrix;
    bool registers[ZYDIS_REGISTER_MAX_VALUE + 1];
    struct isa_extension extensions[USAGE_MAX_EXTENSIONS];
    uint32_t extension_count;
};

void usage_add(struct usage *usage, const struct instruction *instruction);

/* Sets the members of a summary. False when out of memory. */
bool usage_describe(const struct usage *usage, json_t *summary);
