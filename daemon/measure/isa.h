/* Which instruction sets this CPU and its kernel allow. Safe from any thread. */
#pragma once

#include <Zydis/Zydis.h>
#include <jansson.h>
#include <stdbool.h>

/* NULL if the set runs here; else the name of an extension that it needs and this machine lacks,
 * as manuals spell it ("AVX512-FP16"). */
const char *isa_missing_extension(ZydisISASet set);

/* The same for one instruction, which is more exact: CET holds both hints, which run everywhere,
 * and instructions that need a shadow stack. */
const char *isa_missing_for_instruction(const ZydisDecodedInstruction *instruction);

struct isa_extension {
    const char *name; /* one pointer for one name */
    bool present;
};

enum { ISA_MAX_EXTENSIONS = 3 };

/* What the instruction needs beyond the first x86-64. Returns how many. */
size_t isa_extensions(const ZydisDecodedInstruction *instruction,
                      struct isa_extension out[ISA_MAX_EXTENSIONS]);

/* The names of those that are present, as an array. NULL when out of memory. */
json_t *isa_list_extensions(void);

/* As isa_missing_for_instruction, for the machine that has these: the keys of an object. */
const char *isa_missing_among(const ZydisDecodedInstruction *instruction, const json_t *extensions);
