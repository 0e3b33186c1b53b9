#include "daemon/code/forms/partners.h"

#include "daemon/code/forms/x87.h"
#include "proto/macros.h"

/* The part of a register that partners use. */
static const ZydisRegisterClass classes[BANK_COUNT] = {
    [BANK_GENERAL] = ZYDIS_REGCLASS_GPR32, [BANK_VECTOR] = ZYDIS_REGCLASS_XMM,
    [BANK_MASK] = ZYDIS_REGCLASS_MASK,     [BANK_MMX] = ZYDIS_REGCLASS_MMX,
    [BANK_X87] = ZYDIS_REGCLASS_X87,
};

/* Partners that are a plain move: the SSE mnemonic, then the AVX one. */
static const ZydisMnemonic moves[BANK_COUNT][BANK_COUNT][2] = {
    [BANK_GENERAL][BANK_VECTOR] = {ZYDIS_MNEMONIC_MOVD, ZYDIS_MNEMONIC_VMOVD},
    [BANK_VECTOR][BANK_GENERAL] = {ZYDIS_MNEMONIC_MOVD, ZYDIS_MNEMONIC_VMOVD},
    [BANK_GENERAL][BANK_MMX] = {ZYDIS_MNEMONIC_MOVD, ZYDIS_MNEMONIC_MOVD},
    [BANK_MMX][BANK_GENERAL] = {ZYDIS_MNEMONIC_MOVD, ZYDIS_MNEMONIC_MOVD},
    [BANK_GENERAL][BANK_MASK] = {ZYDIS_MNEMONIC_KMOVW, ZYDIS_MNEMONIC_KMOVW},
    [BANK_MASK][BANK_GENERAL] = {ZYDIS_MNEMONIC_KMOVW, ZYDIS_MNEMONIC_KMOVW},
    [BANK_VECTOR][BANK_MASK] = {ZYDIS_MNEMONIC_VPMOVD2M, ZYDIS_MNEMONIC_VPMOVD2M},
    [BANK_MASK][BANK_VECTOR] = {ZYDIS_MNEMONIC_VPMOVM2D, ZYDIS_MNEMONIC_VPMOVM2D},
    [BANK_VECTOR][BANK_MMX] = {ZYDIS_MNEMONIC_MOVDQ2Q, ZYDIS_MNEMONIC_MOVDQ2Q},
    [BANK_MMX][BANK_VECTOR] = {ZYDIS_MNEMONIC_MOVQ2DQ, ZYDIS_MNEMONIC_MOVQ2DQ},
    /* Within a bank, ones that no core eliminates. */
    [BANK_VECTOR][BANK_VECTOR] = {ZYDIS_MNEMONIC_MOVDDUP, ZYDIS_MNEMONIC_VMOVDDUP},
    [BANK_MASK][BANK_MASK] = {ZYDIS_MNEMONIC_KNOTW, ZYDIS_MNEMONIC_KNOTW},
};

/* What a partner is written for. */
struct step {
    struct draft *draft;
    const struct place *source; /* at which the way ends */
    ZydisRegister from;         /* as wide as it was written */
    int to;
};

const char *partners_bank_name(enum bank bank)
{
    static const char *const names[BANK_COUNT] = {"general", "vector", "mask",  "mmx",
                                                  "tile",    "x87",    "flags", "memory"};

    return names[bank];
}

static enum bank next_bank(const struct subject *subject, enum bank at, enum bank goal)
{
    if (at == BANK_MEMORY) {
        const bool fits = subject_place_bytes(subject, subject->memory) >= sizeof(uint32_t);

        return goal == BANK_X87 || (fits && (goal == BANK_VECTOR || goal == BANK_MMX))
                   ? goal
                   : BANK_GENERAL;
    }
    if (at == BANK_X87 || (at == BANK_GENERAL && goal == BANK_X87))
        return BANK_FLAGS;
    return at == BANK_GENERAL || goal == BANK_X87 || moves[at][goal][0] ? goal : BANK_GENERAL;
}

bool partners_find(const struct subject *subject, const struct place *result,
                   const struct place *source, struct way_back *out)
{
    const bool holds = source->held && !(source == result && source->steps);
    const bool swaps = source->bank == result->bank &&
                       (source == result || source->bank == BANK_X87 ||
                        (draft_is_free(source) && draft_is_free(result) && !holds));
    enum bank at = result->bank;

    *out = (struct way_back){0};
    /* A load after a store that bypasses the cache would time the memory itself. */
    if (!swaps && (source->bank == BANK_TILE || at == BANK_TILE ||
                   (at == BANK_MEMORY && subject->bypasses_cache)))
        return false;
    while (!swaps && (!out->count || at != source->bank)) {
        const enum bank next = next_bank(subject, at, source->bank);

        out->partners[out->count++] = (struct partner){at, next, false};
        at = next;
    }
    if (holds)
        out->partners[out->count++] = (struct partner){at, at, true};
    return true;
}

/* (x | c) & c is c, but only once x is there. */
static void write_hold(const struct step *step)
{
    static const ZydisMnemonic pairs[][2] = {
        [BANK_GENERAL] = {ZYDIS_MNEMONIC_OR, ZYDIS_MNEMONIC_AND},
        [BANK_VECTOR] = {ZYDIS_MNEMONIC_VORPS, ZYDIS_MNEMONIC_VANDPS},
        [BANK_MASK] = {ZYDIS_MNEMONIC_KORQ, ZYDIS_MNEMONIC_KANDQ},
    };
    struct draft *const draft = step->draft;
    const struct place *const place = step->source;

    if (place->bank == BANK_X87) {
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FMUL, ZYDIS_REGISTER_ST0, x87_constant(draft, NULL));
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FADD, ZYDIS_REGISTER_ST0, x87_constant(draft, place));
        return;
    }
    const bool general = place->bank == BANK_GENERAL;
    const ZydisRegisterClass class =
        general ? ZYDIS_REGCLASS_GPR64 : ZydisRegisterGetClass(place->reg);
    const ZydisRegister reg = encoding_register(class, step->to);
    const ZydisRegister constant = encoding_register(class, draft_constant(draft, place));

    for (size_t i = 0; i < 2; i++)
        DRAFT_WRITE(draft, pairs[place->bank][i], reg, general ? constant : reg,
                    general ? ZYDIS_REGISTER_NONE : constant);
}

/* A conditional move on one flag that the subject computes, or on the carry of a partner. */
static void write_from_flags(const struct step *step, enum bank to)
{
    static const struct {
        uint32_t flag;
        ZydisMnemonic move;
    } conditions[] = {
        {ZYDIS_CPUFLAG_CF, ZYDIS_MNEMONIC_CMOVB},
        {ZYDIS_CPUFLAG_ZF, ZYDIS_MNEMONIC_CMOVZ},
        {ZYDIS_CPUFLAG_OF, ZYDIS_MNEMONIC_CMOVO},
    };
    struct draft *const draft = step->draft;
    size_t choice = 0;

    if (to == BANK_X87) {
        x87_push(draft, step->source);
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FCMOVB, ZYDIS_REGISTER_ST0,
                    x87_constant(draft, step->source));
        return;
    }
    for (size_t i = COUNT_OF(conditions); i-- > 0;)
        if (draft->subject->flags_computed & conditions[i].flag)
            choice = i;
    const ZydisRegister reg = encoding_register(ZYDIS_REGCLASS_GPR32, step->to);
    const ZydisRegister scratch = draft_scratch(draft, ZYDIS_REGCLASS_GPR32);
    DRAFT_WRITE(draft, ZYDIS_MNEMONIC_MOV, reg, scratch);
    DRAFT_WRITE(draft, conditions[choice].move, reg, scratch);
}

/* A high byte cannot stand beside the registers that partners use. */
static ZydisRegister nameable(ZydisRegister reg)
{
    return encoding_is_high_byte(reg)
               ? encoding_register(ZYDIS_REGCLASS_GPR16, decode_general_index(reg))
               : reg;
}

static void write_partner(const struct step *step, const struct partner *partner)
{
    struct draft *const draft = step->draft;
    const ZydisRegister from = nameable(step->from);
    const ZydisRegisterClass width = ZydisRegisterGetClass(from);
    const ZydisRegister usual =
        encoding_register(classes[partner->from], subject_register_index(from));

    if (partner->holds) {
        write_hold(step);
    } else if (partner->from == BANK_FLAGS) {
        write_from_flags(step, partner->to);
    } else if (partner->from == BANK_X87) {
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FUCOMIP, ZYDIS_REGISTER_ST0, ZYDIS_REGISTER_ST1);
        draft->x87_depth--;
    } else if (partner->to == BANK_FLAGS) {
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_CMP, from, draft_scratch(draft, width));
    } else if (partner->from == BANK_GENERAL && partner->to == BANK_GENERAL) {
        const bool narrow = width == ZYDIS_REGCLASS_GPR8 || width == ZYDIS_REGCLASS_GPR16;

        DRAFT_WRITE(draft, narrow ? ZYDIS_MNEMONIC_MOVSX : ZYDIS_MNEMONIC_MOVSXD,
                    encoding_register(ZYDIS_REGCLASS_GPR64, step->to), narrow ? from : usual);
    } else {
        DRAFT_WRITE(draft, moves[partner->from][partner->to][!draft_is_legacy(draft)],
                    encoding_register(classes[partner->to], step->to), usual);
    }
}

/* No wider than the store, so that it can be forwarded. */
static void write_load(const struct step *step, enum bank to, int alias, uint32_t slot)
{
    struct draft *const draft = step->draft;
    const struct subject *const subject = draft->subject;
    const uint16_t bytes = subject_place_bytes(subject, subject->memory);
    const ZydisElementType type =
        subject->encoding.decoded.operands[subject->memory->operand].element_type;

    if (to == BANK_X87) {
        draft_write_load(draft,
                         type == ZYDIS_ELEMENT_TYPE_LONGBCD ? ZYDIS_MNEMONIC_FBLD
                         : type == ZYDIS_ELEMENT_TYPE_INT   ? ZYDIS_MNEMONIC_FILD
                                                            : ZYDIS_MNEMONIC_FLD,
                         ZYDIS_REGISTER_NONE, bytes, alias, slot);
        draft->x87_depth++;
    } else if (to != BANK_GENERAL) {
        draft_write_load(draft, moves[BANK_GENERAL][to][!draft_is_legacy(draft)],
                         encoding_register(classes[to], step->to), sizeof(uint32_t), alias, slot);
    } else {
        draft_write_load(
            draft, bytes < sizeof(uint32_t) ? ZYDIS_MNEMONIC_MOVZX : ZYDIS_MNEMONIC_MOV,
            encoding_register(
                bytes < sizeof(uint64_t) ? ZYDIS_REGCLASS_GPR32 : ZYDIS_REGCLASS_GPR64, step->to),
            MIN_OF(bytes, sizeof(uint64_t)), alias, slot);
    }
}

void partners_write(struct draft *draft, const struct way_back *way, const struct place *result,
                    const struct place *source, int alias, uint32_t slot)
{
    struct step step = {draft, source, result->reg, 0};

    if (draft_is_free(result))
        step.from =
            encoding_register(ZydisRegisterGetClass(result->reg), *draft_register(draft, result));
    for (size_t i = 0; i < way->count; i++) {
        const struct partner *const partner = &way->partners[i];

        if (partner->to == source->bank)
            step.to = *draft_register(draft, source);
        else if (partner->to == BANK_GENERAL)
            step.to = draft_go_between(draft);
        if (partner->from == BANK_MEMORY)
            write_load(&step, partner->to, alias, slot);
        else
            write_partner(&step, partner);
        step.from = encoding_register(classes[partner->to], step.to);
    }
}

bool partners_build_trip(const struct subject *subject, const struct partner *partner,
                         const struct place *result, const struct place *source,
                         struct snippet *out)
{
    const struct partner back = {partner->to, partner->from, false};
    const bool on_stack = partner->from == BANK_X87 || partner->to == BANK_X87;
    struct draft draft;
    int registers[2] = {0};

    draft_begin(&draft, subject);
    const struct place *const top = source->bank == BANK_X87 ? source : result;
    if (on_stack)
        x87_begin(&draft, partner->from == BANK_X87 ? top : NULL);
    if (partner->from <= BANK_MMX)
        registers[0] = draft_take(&draft, partner->from, partner->holds ? source : NULL);
    if (partner->to <= BANK_MMX)
        registers[1] =
            partner->to == partner->from ? registers[0] : draft_take(&draft, partner->to, NULL);

    const ZydisRegisterClass class = result->bank == BANK_GENERAL && partner->from == BANK_GENERAL
                                         ? ZydisRegisterGetClass(result->reg)
                                         : classes[partner->from];
    write_partner(&(struct step){&draft, on_stack ? top : source,
                                 encoding_register(class, registers[0]), registers[1]},
                  partner);
    if (partner->to != partner->from)
        write_partner(&(struct step){&draft, top,
                                     encoding_register(classes[partner->to], registers[1]),
                                     registers[0]},
                      &back);
    return draft_finish(&draft, out);
}
