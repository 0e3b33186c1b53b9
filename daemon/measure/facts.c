#include "daemon/measure/facts.h"

#include "daemon/measure/bypass.h"
#include "proto/macros.h"

/* What the plain loop's dec overwrites. */
#define LOOP_FLAGS                                                                                 \
    (ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_PF)

bool facts_moves_bits(const ZydisDecodedInstruction *info)
{
    switch (info->meta.category) {
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_BROADCAST:
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_BLEND:
        return true;
    default:
        return false;
    }
}

uint8_t facts_float_bytes(const struct instruction *instruction, const ZydisDecodedOperand *operand)
{
    if (facts_moves_bits(&instruction->info))
        return 0;
    switch (operand->element_type) {
    case ZYDIS_ELEMENT_TYPE_FLOAT16:
        return 2;
    case ZYDIS_ELEMENT_TYPE_FLOAT32:
        return 4;
    case ZYDIS_ELEMENT_TYPE_FLOAT64:
        return 8;
    case ZYDIS_ELEMENT_TYPE_FLOAT80:
        return 10;
    default:
        return 0;
    }
}

int32_t facts_x87_height_change(const ZydisDecodedInstruction *info)
{
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_FLD:
    case ZYDIS_MNEMONIC_FILD:
    case ZYDIS_MNEMONIC_FBLD:
    case ZYDIS_MNEMONIC_FLD1:
    case ZYDIS_MNEMONIC_FLDZ:
    case ZYDIS_MNEMONIC_FLDPI:
    case ZYDIS_MNEMONIC_FLDL2E:
    case ZYDIS_MNEMONIC_FLDL2T:
    case ZYDIS_MNEMONIC_FLDLG2:
    case ZYDIS_MNEMONIC_FLDLN2:
    case ZYDIS_MNEMONIC_FXTRACT:
    case ZYDIS_MNEMONIC_FPTAN:
    case ZYDIS_MNEMONIC_FSINCOS:
        return 1;
    case ZYDIS_MNEMONIC_FCOMPP:
    case ZYDIS_MNEMONIC_FUCOMPP:
        return -2;
    case ZYDIS_MNEMONIC_FSTP:
    case ZYDIS_MNEMONIC_FSTPNCE:
    case ZYDIS_MNEMONIC_FISTP:
    case ZYDIS_MNEMONIC_FISTTP:
    case ZYDIS_MNEMONIC_FBSTP:
    case ZYDIS_MNEMONIC_FADDP:
    case ZYDIS_MNEMONIC_FSUBP:
    case ZYDIS_MNEMONIC_FSUBRP:
    case ZYDIS_MNEMONIC_FMULP:
    case ZYDIS_MNEMONIC_FDIVP:
    case ZYDIS_MNEMONIC_FDIVRP:
    case ZYDIS_MNEMONIC_FCOMP:
    case ZYDIS_MNEMONIC_FCOMIP:
    case ZYDIS_MNEMONIC_FICOMP:
    case ZYDIS_MNEMONIC_FUCOMP:
    case ZYDIS_MNEMONIC_FUCOMIP:
    case ZYDIS_MNEMONIC_FFREEP:
    case ZYDIS_MNEMONIC_FPATAN:
    case ZYDIS_MNEMONIC_FYL2X:
    case ZYDIS_MNEMONIC_FYL2XP1:
        return -1;
    default:
        return 0;
    }
}

static void note_vector(struct facts *facts, ZydisRegister reg, uint8_t float_bytes)
{
    const uint8_t index = (uint8_t)ZydisRegisterGetId(reg);
    const uint8_t bytes = (uint8_t)(ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8);

    facts->uses_fpu = true;
    facts->vectors_used |= 1U << index;
    facts->vector_bytes = MAX_OF(facts->vector_bytes, bytes);
    if (!facts->vector_float_bytes[index])
        facts->vector_float_bytes[index] = float_bytes;
}

static void note_register(struct facts *facts, const ZydisDecodedOperand *operand,
                          uint8_t float_bytes)
{
    const ZydisRegister reg = operand->reg.value;

    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        note_vector(facts, reg, float_bytes);
        break;
    case ZYDIS_REGCLASS_X87:
        facts->uses_fpu = facts->uses_x87 = true;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            facts->x87.needed =
                MAX_OF(facts->x87.needed, ZydisRegisterGetId(reg) + 1 - facts->x87.height);
        break;
    case ZYDIS_REGCLASS_MMX:
        facts->uses_fpu = facts->uses_mmx = true;
        break;
    case ZYDIS_REGCLASS_MASK:
        facts->uses_fpu = facts->uses_masks = true;
        break;
    case ZYDIS_REGCLASS_SEGMENT:
        facts->moves_segments |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        break;
    default:
        break;
    }
}

static void note_instruction(struct facts *facts, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;

    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        const uint8_t float_bytes = facts_float_bytes(instruction, operand);

        if (!facts->float_bytes && float_bytes <= sizeof(double))
            facts->float_bytes = float_bytes;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            note_register(facts, operand, float_bytes);
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        facts->reads_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
        facts->writes_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
            note_vector(facts, operand->mem.index, 0);
            facts->vector_indexes |= 1U << ZydisRegisterGetId(operand->mem.index);
        }
    }
    facts->x87.height += facts_x87_height_change(info);
    facts->x87.peak = MAX_OF(facts->x87.peak, facts->x87.height);
    facts->writes_memory |= info->mnemonic == ZYDIS_MNEMONIC_CLZERO;
    facts->bypasses_caches |= bypass_is_one(info->mnemonic);
    facts->moves_segments |= info->meta.category == ZYDIS_CATEGORY_RDWRFSGS;
    facts->chooses_branches |= info->meta.category == ZYDIS_CATEGORY_COND_BR;
    facts->uses_fpu |=
        info->meta.isa_ext == ZYDIS_ISA_EXT_X87 || info->meta.isa_ext == ZYDIS_ISA_EXT_SSE ||
        info->meta.isa_ext == ZYDIS_ISA_EXT_AVX || info->meta.category == ZYDIS_CATEGORY_XSAVE;
}

/* A shift by zero and a string comparison of no bytes leave the flags as they were. */
static uint32_t surely_written_flags(const ZydisDecodedInstruction *info)
{
    const ZydisAccessedFlags *const flags = info->cpu_flags;
    const ZydisInstructionCategory category = info->meta.category;
    const bool shifts = category == ZYDIS_CATEGORY_SHIFT || category == ZYDIS_CATEGORY_ROTATE;

    if (category == ZYDIS_CATEGORY_STRINGOP || (shifts && !(info->raw.imm[0].value.u & 0x1f)))
        return 0;
    return flags->modified | flags->set_0 | flags->set_1;
}

/* Returns the number of instructions. */
static uint32_t note_code(struct facts *facts, const struct decoding *decoding)
{
    struct instruction instruction = {0};
    uint32_t count = 0, written = 0, read_unwritten = 0;
    bool may_be_skipped = false;

    while (decode_next(decoding, &instruction)) {
        const ZydisDecodedInstruction *const info = &instruction.info;

        if (!instruction.valid || !(instruction.reachable || decoding->indirect_count))
            continue;
        count++;
        note_instruction(facts, &instruction);
        if (info->cpu_flags) {
            read_unwritten |= info->cpu_flags->tested & ~written;
            written |= may_be_skipped ? 0 : surely_written_flags(info);
        }
        may_be_skipped |= info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
        facts->branch_count += info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    }
    facts->reads_old_flags = (read_unwritten & LOOP_FLAGS) != 0;
    if (decoding->indirect_count) /* may lead to instructions that were not seen */
        facts->reads_memory = facts->writes_memory = facts->chooses_branches = true;
    return count;
}

struct facts facts_gather(const struct decoding *init, const struct decoding *code)
{
    struct facts facts = {0};

    note_code(&facts, init);
    facts.x87_after_init = facts.x87;
    facts.bypasses_caches = false;
    facts.instruction_count = note_code(&facts, code);
    if (code->opaque)
        facts.instruction_count = 0;
    if (code->opaque || init->opaque) {
        facts.reads_old_flags = facts.writes_memory = facts.moves_segments = true;
        facts.reads_memory = facts.uses_fpu = facts.uses_masks = true;
        facts.vectors_used = UINT32_MAX;
        facts.vector_bytes = 64;
    }
    return facts;
}
