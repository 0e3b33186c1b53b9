#include "daemon/measure/home.h"

#include "daemon/measure/address_map.h"
#include "proto/macros.h"

static const ZydisDecodedOperand *relative_operand(const struct decoding *decoding,
                                                   const struct instruction *instruction)
{
    if (!instruction->valid || !(instruction->reachable || decoding->indirect_count))
        return NULL;
    for (uint8_t i = 0; i < instruction->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
            return operand;
    }
    return NULL;
}

/* From the snippet's first byte. */
static int64_t distance_of(const struct instruction *instruction,
                           const ZydisDecodedOperand *operand)
{
    return (int64_t)instruction->offset + instruction->length + operand->mem.disp.value;
}

static uint64_t natural_alignment(const ZydisDecodedOperand *operand)
{
    const uint64_t size = operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ? operand->size / 8U : 1;

    return size ? MIN_OF(size & -size, LINE_BYTES) : 1;
}

struct home home_choose(const struct decoding *decoding, uint64_t address)
{
    struct home home = {decoding, address, false};
    struct instruction instruction = {0};
    uint64_t widest = 1;

    /* Data within the snippet is aligned as its author wrote it. */
    while (!decoding->has_data && decode_next(decoding, &instruction)) {
        const ZydisDecodedOperand *const operand = relative_operand(decoding, &instruction);
        if (operand && natural_alignment(operand) > widest) {
            widest = natural_alignment(operand);
            home.address = address + (uint64_t)-distance_of(&instruction, operand) % widest;
        }
    }
    return home;
}

bool home_target(const struct home *home, const struct instruction *instruction, uint64_t *target)
{
    const struct decoding *const decoding = home->decoding;
    const ZydisDecodedOperand *const operand = relative_operand(decoding, instruction);

    if (!operand || home->fixed)
        return false;
    const int64_t distance = distance_of(instruction, operand);
    const bool inside = distance >= 0 && distance <= (int64_t)decoding->code->size;
    if (inside && decoding->indirect_count && operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return false;

    *target = home->address + (uint64_t)(distance % CODE_HOME_REACH);
    /* In the program that the block came from, its variables were aligned. */
    if (!(inside && decoding->has_data))
        *target = ROUND_DOWN(*target, natural_alignment(operand));
    return true;
}
