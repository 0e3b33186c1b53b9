#include "daemon/code/forms/subject.h"

#include <stdio.h>
#include <string.h>

#include "daemon/code/forms/values.h"
#include "daemon/measure/bypass.h"
#include "proto/macros.h"

#define STATUS_FLAGS                                                                               \
    (ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF)

/* BANK_COUNT for a register that no chain goes through. */
static enum bank bank_of(ZydisRegister reg)
{
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return BANK_VECTOR;
    case ZYDIS_REGCLASS_MASK:
        return BANK_MASK;
    case ZYDIS_REGCLASS_MMX:
        return BANK_MMX;
    case ZYDIS_REGCLASS_TMM:
        return BANK_TILE;
    case ZYDIS_REGCLASS_X87:
        return BANK_X87;
    default:
        return decode_general_index(reg) >= 0 ? BANK_GENERAL : BANK_COUNT;
    }
}

int subject_register_index(ZydisRegister reg)
{
    const int general = decode_general_index(reg);

    return general >= 0 ? general : (uint8_t)ZydisRegisterGetId(reg);
}

uint16_t subject_place_bytes(const struct subject *subject, const struct place *place)
{
    const uint16_t bits = place->bank == BANK_MEMORY
                              ? subject->encoding.decoded.operands[place->operand].size
                              : ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, place->reg);

    return (uint16_t)(bits / 8);
}

/* Operands are numbered as they are written, where a write mask is none. */
static struct place *add_place(struct subject *subject, enum bank bank, int operand,
                               const char *suffix)
{
    struct place *const place = &subject->places[subject->place_count++];
    const bool after_mask = operand > 1 && subject->encoding.decoded.operands[1].encoding ==
                                               ZYDIS_OPERAND_ENCODING_MASK;

    *place = (struct place){.bank = bank, .operand = (int8_t)operand};
    snprintf(place->name, sizeof place->name, "op%c%s", '1' + operand - after_mask, suffix);
    return place;
}

/* All mentions of a fixed register are one place. */
static struct place *add_fixed(struct subject *subject, ZydisRegister reg)
{
    for (size_t i = 0; i < subject->place_count; i++) {
        struct place *const place = &subject->places[i];

        if (place->fixed && place->bank == bank_of(reg) &&
            subject_register_index(place->reg) == subject_register_index(reg))
            return place;
    }
    struct place *const place = add_place(subject, bank_of(reg), HIDDEN_OPERAND, "");
    place->reg = reg;
    place->fixed = true;
    snprintf(place->name, sizeof place->name, "%s", ZydisRegisterGetString(reg));
    return place;
}

/* Whether the operand is read only because of its write mask. */
static bool merges_under_mask(const struct encoding *encoding)
{
    ZydisEncoderRequest request = encoding->request;
    struct encoding unmasked;

    if (encoding->decoded.info.avx.mask.mode != ZYDIS_MASK_MODE_MERGING)
        return false;
    request.operands[1].reg.value = ZYDIS_REGISTER_K0;
    return encoding_make(&request, &unmasked) &&
           !(unmasked.decoded.operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_READ);
}

static bool is_partial_write(const ZydisDecodedInstruction *info,
                             const ZydisDecodedOperand *operand)
{
    switch (bank_of(operand->reg.value)) {
    case BANK_GENERAL: /* a bit scan of zero leaves its destination alone */
        return operand->size < 32 || info->mnemonic == ZYDIS_MNEMONIC_BSF ||
               info->mnemonic == ZYDIS_MNEMONIC_BSR;
    case BANK_VECTOR:
        return info->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && operand->size < 128;
    default:
        return false;
    }
}

static void add_register(struct subject *subject, uint8_t index, bool free)
{
    const ZydisDecodedInstruction *const info = &subject->encoding.decoded.info;
    const ZydisDecodedOperand *const operand = &subject->encoding.decoded.operands[index];
    const ZydisRegister reg = operand->reg.value;
    const bool is_mask = operand->encoding == ZYDIS_OPERAND_ENCODING_MASK;

    if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_FLAGS)
        subject->may_keep_flags = operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE;
    if (bank_of(reg) == BANK_COUNT || (is_mask && reg == ZYDIS_REGISTER_K0))
        return;
    struct place *const place =
        free ? add_place(subject, bank_of(reg), index, "") : add_fixed(subject, reg);
    /* Zydis says that these two tests write st0. */
    const bool written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                         info->mnemonic != ZYDIS_MNEMONIC_FTST &&
                         info->mnemonic != ZYDIS_MNEMONIC_FXAM;
    const bool read =
        operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE);
    const bool gathers = info->meta.category == ZYDIS_CATEGORY_GATHER ||
                         info->meta.category == ZYDIS_CATEGORY_AVX2GATHER;

    if (free || written)
        place->reg = reg;
    if (read)
        place->merged = index == 0 && (gathers || merges_under_mask(&subject->encoding));
    else if (!place->read)
        place->merged = written && is_partial_write(info, operand);
    place->read |= read || place->merged;
    place->written |= written;
    /* Zydis lists no memory for these: the frames that enter copies, and the line to clear. */
    if (info->mnemonic == ZYDIS_MNEMONIC_ENTER || info->mnemonic == ZYDIS_MNEMONIC_CLZERO)
        place->address = place->held = true;
    if (is_mask) {
        place->role = ROLE_WRITE_MASK;
        snprintf(place->name, sizeof place->name, "mask");
    }
    subject->has_high_byte |= index < info->operand_count_visible && encoding_is_high_byte(reg);
    subject->uses_tiles |= place->bank == BANK_TILE;
}

static void add_address_part(struct subject *subject, uint8_t index, ZydisRegister reg,
                             enum role role)
{
    const ZydisDecodedInstruction *const info = &subject->encoding.decoded.info;
    const ZydisInstructionCategory category = info->meta.category;
    const bool hidden = index >= info->operand_count_visible;

    if (bank_of(reg) == BANK_COUNT)
        return;
    /* movdir64b stores at the address in its first operand. */
    const bool is_first = hidden && info->mnemonic == ZYDIS_MNEMONIC_MOVDIR64B;
    struct place *const place =
        is_first ? &subject->places[0]
        : hidden ? add_fixed(subject, reg)
                 : add_place(subject, bank_of(reg), index, role == ROLE_BASE ? ".base" : ".index");

    place->reg = place->reg ? place->reg : reg;
    place->role = is_first ? ROLE_DATA : role;
    place->read = true;
    place->merged = false;
    place->address = place->held =
        subject->encoding.decoded.operands[index].mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    /* Zydis leaves out that some string instructions move their pointers. */
    place->written |= category == ZYDIS_CATEGORY_STRINGOP;
    place->steps = hidden && (category == ZYDIS_CATEGORY_STRINGOP ||
                              category == ZYDIS_CATEGORY_PUSH || category == ZYDIS_CATEGORY_POP);
}

static void add_memory(struct subject *subject, uint8_t index)
{
    const ZydisDecodedOperand *const operand = &subject->encoding.decoded.operands[index];
    const bool written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

    if (index >= subject->encoding.decoded.info.operand_count_visible) {
        subject->has_other_result |= written;
    } else if (operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
        struct place *const place = add_place(subject, BANK_MEMORY, index, "");

        place->read = operand->actions & ZYDIS_OPERAND_ACTION_READ;
        place->written = written;
        subject->memory = place;
        subject->in_data_page = (decode_general_index(operand->mem.base) >= 0 ||
                                 decode_general_index(operand->mem.index) >= 0) &&
                                operand->mem.segment != ZYDIS_REGISTER_FS &&
                                operand->mem.segment != ZYDIS_REGISTER_GS;
        subject->updates_memory = place->read && written;
    }
    add_address_part(subject, index, operand->mem.base, ROLE_BASE);
    add_address_part(subject, index, operand->mem.index, ROLE_INDEX);
}

/* The operands understate what happens to the flags: adcx only "reads" them. */
static void add_flags(struct subject *subject)
{
    const ZydisDecodedInstruction *const info = &subject->encoding.decoded.info;
    const ZydisAccessedFlags *const flags = info->cpu_flags;

    if (!flags)
        return;
    const uint32_t written =
        (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) & STATUS_FLAGS;

    /* A repeated comparison tests the flag that it has just computed. */
    subject->flags_read =
        info->meta.category == ZYDIS_CATEGORY_STRINGOP ? 0 : flags->tested & STATUS_FLAGS;
    subject->flags_computed = flags->modified & STATUS_FLAGS;
    if (!subject->flags_read && !written)
        return;
    struct place *const place = add_place(subject, BANK_FLAGS, HIDDEN_OPERAND, "");
    snprintf(place->name, sizeof place->name, "flags");
    place->read = subject->flags_read;
    place->written = written;
}

void subject_analyse(const struct encoding *encoding, struct subject *out)
{
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;

    *out = (struct subject){.encoding = *encoding};
    /* The operands of a no-op are only padding. */
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    const uint32_t free = encoding_free_registers(encoding);
    for (uint8_t i = 0; i < info->operand_count; i++) {
        if (encoding->decoded.operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            add_register(out, i, free >> i & 1);
        else if (encoding->decoded.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_memory(out, i);
    }
    add_flags(out);
    out->bypasses_cache = bypass_is_one(out->encoding.decoded.info.mnemonic);
    for (size_t i = 0; i < out->place_count; i++)
        out->uses_x87 |= out->places[i].bank == BANK_X87;
    out->has_other_result |= out->uses_x87 && info->fpu_flags && info->fpu_flags->modified;
    values_choose(out);
}
