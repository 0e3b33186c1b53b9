#include "daemon/measure/count/lanes.h"

#include <string.h>

#include "proto/macros.h"

enum { UNTYPED_LANE_BITS = 32, MMX_BITS = 64 };

static bool has_class(const ZydisDecodedOperand *operand, ZydisRegisterClass first,
                      ZydisRegisterClass last)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return false;
    const ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
    return class >= first && class <= last;
}

static bool is_vector(const ZydisDecodedOperand *operand)
{
    return has_class(operand, ZYDIS_REGCLASS_MMX, ZYDIS_REGCLASS_ZMM);
}

static bool holds_elements(const ZydisDecodedOperand *operand)
{
    return is_vector(operand) || operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
}

static unsigned element_count(const struct instruction *instruction,
                              const ZydisDecodedOperand *operand)
{
    static const uint8_t copies[ZYDIS_BROADCAST_MODE_MAX_VALUE + 1] = {
        [ZYDIS_BROADCAST_MODE_1_TO_2] = 2,   [ZYDIS_BROADCAST_MODE_1_TO_4] = 4,
        [ZYDIS_BROADCAST_MODE_1_TO_8] = 8,   [ZYDIS_BROADCAST_MODE_1_TO_16] = 16,
        [ZYDIS_BROADCAST_MODE_1_TO_32] = 32,
    };
    const uint8_t spread = copies[instruction->info.avx.broadcast.mode];

    if (spread && operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return spread;
    return operand->element_size > 64 ? operand->size / UNTYPED_LANE_BITS : operand->element_count;
}

/* Whether one element, such as a shift's count, serves all lanes. */
static bool spreads_one_element(const struct instruction *instruction)
{
    static const char *const parts[] = {"broadcast", "dup", "psll", "psrl", "psra"};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (decode_is_named(instruction, parts[i]))
            return true;
    return false;
}

/* addss and vfmadd132sd, but not vpminsd. Zydis gives some of them whole vectors. */
static bool is_scalar_float(const struct instruction *instruction)
{
    const char *const name = ZydisMnemonicGetString(instruction->info.mnemonic);
    const char *const suffix = name + strlen(name) - 2;

    return name[name[0] == 'v'] != 'p' && suffix[0] == 's' && strchr("sdh", suffix[1]);
}

/* vpgatherqd has as many lanes as indexes, and vpgatherdq as many as results. */
static unsigned index_count(const struct instruction *instruction, ZydisRegister index)
{
    const unsigned bits = instruction->info.opcode & 1 ? 64 : 32;

    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, index) / bits;
}

/* The result's elements, unless a source has too few to fill them. */
static unsigned count_lanes(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool converts =
        (decode_is_named(instruction, "cvt") && !decode_is_named(instruction, "cvtne2")) ||
        decode_is_named(instruction, "pmov");
    const bool spreads = spreads_one_element(instruction);
    unsigned lanes = 0, most = is_scalar_float(instruction) && !spreads ? 1 : UINT8_MAX;

    if (info->mnemonic == ZYDIS_MNEMONIC_VPSHUFBITQMB) /* a bit for each byte of its last operand */
        return info->avx.vector_length / 8U;
    for (uint8_t i = 0; i < info->operand_count_visible; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
            most = index_count(instruction, operand->mem.index);
        } else if (holds_elements(operand)) {
            const unsigned count = element_count(instruction, operand);

            lanes = lanes ? lanes : count;
            if (!spreads && (count == 1 || converts))
                most = MIN_OF(most, count);
        } else if (has_class(operand, ZYDIS_REGCLASS_GPR8, ZYDIS_REGCLASS_GPR64) && !spreads &&
                   !decode_is_named(instruction, "movmsk")) {
            most = 1;
        }
    }
    return MIN_OF(lanes, most);
}

/* Zydis takes most SSE and MMX integer operands for doublewords, but knows their VEX forms. */
static unsigned count_legacy_lanes(const struct instruction *instruction, bool mmx)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    uint8_t prefix = mmx;

    for (uint8_t i = 0; i < info->raw.prefix_count; i++) {
        const uint8_t value = info->raw.prefixes[i].value;
        if (info->raw.prefixes[i].type == ZYDIS_PREFIX_TYPE_MANDATORY)
            prefix = value == 0x66 ? 1 : value == 0xf3 ? 2 : 3;
    }
    uint8_t vex[] = {0xc4,
                     (uint8_t)(0xe0 | info->opcode_map),
                     0x78 | prefix,
                     info->opcode,
                     (uint8_t)((info->raw.modrm.mod == 3 ? 0xc0 : 0) | info->raw.modrm.reg << 3),
                     0};
    struct instruction twin;

    decode_at(&(struct bytes){vex, sizeof vex}, 0, &twin);
    if (!twin.valid || strcmp(ZydisMnemonicGetString(twin.info.mnemonic) + 1,
                              ZydisMnemonicGetString(info->mnemonic)) != 0)
        return count_lanes(instruction);
    return count_lanes(&twin) / (mmx ? 2 : 1);
}

static void find_mask(const struct instruction *instruction, struct lanes *lanes)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool gathers = info->meta.category == ZYDIS_CATEGORY_AVX2GATHER;

    if (info->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
        if (info->avx.mask.reg <= ZYDIS_REGISTER_K0)
            return;
        lanes->mask = info->avx.mask.reg;
        /* kmovq needs AVX512BW, as does every instruction with so many lanes. */
        lanes->mask_reader = lanes->available > 16 ? ZYDIS_MNEMONIC_KMOVQ : ZYDIS_MNEMONIC_KMOVW;
    } else if (gathers || decode_is_named(instruction, "maskmov")) {
        const ZydisDecodedOperand *const mask = &instruction->operands[gathers ? 2 : 1];

        lanes->mask = mask->reg.value;
        lanes->mask_reader = info->opcode_map == ZYDIS_OPCODE_MAP_0F ? ZYDIS_MNEMONIC_PMOVMSKB
                             : mask->element_size == 64              ? ZYDIS_MNEMONIC_VMOVMSKPD
                                                                     : ZYDIS_MNEMONIC_VMOVMSKPS;
        if (info->mnemonic == ZYDIS_MNEMONIC_MASKMOVQ)
            lanes->available = MMX_BITS / 8;
    }
}

struct lanes lanes_of(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    struct lanes lanes = {0};
    bool vector = false, mmx = false;

    for (uint8_t i = 0; instruction->valid && i < info->operand_count_visible; i++) {
        vector |= is_vector(&instruction->operands[i]);
        mmx |= has_class(&instruction->operands[i], ZYDIS_REGCLASS_MMX, ZYDIS_REGCLASS_MMX);
    }
    if (!instruction->valid || !(vector || info->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX))
        return lanes;
    lanes.available = (uint8_t)(info->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY
                                    ? count_legacy_lanes(instruction, mmx)
                                    : count_lanes(instruction));
    find_mask(instruction, &lanes);
    if (lanes.available == 1 && lanes.mask == ZYDIS_REGISTER_NONE)
        lanes.available = 0;
    return lanes;
}
