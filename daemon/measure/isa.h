/* Which instruction sets this CPU and its kernel allow. Safe from any thread. */
#pragma once

#include <Zydis/Zydis.h>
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
