#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/code/forms/notation.h"
#include "daemon/code/forms/vocabulary.h"

__attribute__((format(printf, 2, 3))) static void append(char *text, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, FORM_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

static const char *class_word(ZydisRegister reg)
{
    const char *const word = vocabulary_word(vocabulary_classes, ZydisRegisterGetClass(reg));

    return word ? word : ZydisRegisterGetString(reg);
}

/* Nothing for the plain case, a 64-bit base alone. */
static void print_address(char *text, const ZydisDecodedInstruction *info,
                          const ZydisDecodedOperandMem *memory)
{
    const bool segment =
        memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS;
    const bool has_base = memory->base && ZydisRegisterGetClass(memory->base) != ZYDIS_REGCLASS_IP;
    const bool displaced = memory->disp.value || !has_base;

    if (ZydisRegisterGetClass(memory->base) == ZYDIS_REGCLASS_GPR64 && !memory->index &&
        !displaced && !segment)
        return;
    append(text, "[");
    if (segment)
        append(text, "%s:", ZydisRegisterGetString(memory->segment));
    if (memory->base)
        append(text, "%s", class_word(memory->base));
    if (memory->index)
        append(text, "%s%s", memory->base ? "+" : "", class_word(memory->index));
    if (memory->index && (memory->scale > 1 || !memory->base))
        append(text, "*%d", memory->scale);
    if (displaced)
        append(text, "%sdisp%d", memory->base || memory->index ? "+" : "", info->raw.disp.size);
    append(text, "]");
}

static void print_memory(char *text, const struct encoding *encoding,
                         const ZydisDecodedOperand *operand)
{
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;
    const char *const broadcast = vocabulary_word(vocabulary_broadcasts, info->avx.broadcast.mode);

    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        append(text, "vm%d%c", 8 * encoding_index_bytes(encoding), *class_word(operand->mem.index));
        return;
    }
    append(text, "m");
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && operand->size)
        append(text, "%d", operand->size);
    print_address(text, info, &operand->mem);
    if (broadcast && !info->avx.broadcast.is_static)
        append(text, "%s", broadcast);
}

static void print_operands(char *text, const struct encoding *encoding)
{
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;
    const uint32_t free = encoding_free_registers(encoding);
    size_t immediate = 0;

    for (uint8_t i = 0; i < info->operand_count_visible; i++) {
        const ZydisDecodedOperand *const operand = &encoding->decoded.operands[i];

        if (operand->encoding == ZYDIS_OPERAND_ENCODING_MASK) {
            if (operand->reg.value != ZYDIS_REGISTER_K0)
                append(text, "{k}%s", info->raw.evex.z ? "{z}" : "");
            continue;
        }
        append(text, "%s", i ? ", " : " ");
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            print_memory(text, encoding, operand);
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            append(text, "%s",
                   free >> i & 1 ? class_word(operand->reg.value)
                                 : ZydisRegisterGetString(operand->reg.value));
        else if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_IMPLICIT)
            append(text, "%d", (int)operand->imm.value.s);
        else
            append(text, "%s%d", operand->imm.is_relative ? "rel" : "imm",
                   info->raw.imm[immediate++].size);
    }
    if (info->avx.rounding.mode)
        append(text, ", %s", vocabulary_word(vocabulary_roundings, info->avx.rounding.mode));
    else if (info->avx.has_sae)
        append(text, ", {sae}");
}

static void print_with(char *text, const struct encoding *encoding, const char *encoding_word)
{
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;

    *text = '\0';
    for (const struct term *prefix = vocabulary_prefixes; prefix->word; prefix++)
        if (info->attributes & prefix->meaning)
            append(text, "%s ", prefix->word);
    append(text, "%s%s%s", encoding_word, ZydisMnemonicGetString(info->mnemonic),
           info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? " far" : "");
    print_operands(text, encoding);
}

void notation_print(const struct encoding *encoding, char text[FORM_TEXT_SIZE])
{
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;
    struct encoding plain;
    struct error ignored;

    print_with(text, encoding, info->meta.isa_set == ZYDIS_ISA_SET_AVX_VNNI ? "{vex} " : "");
    /* Every EVEX form has a placeholder, so the parser does not call back. */
    if (info->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX &&
        notation_parse(text, &plain, &ignored) == NOTATION_FORM &&
        plain.decoded.info.encoding != info->encoding)
        print_with(text, encoding, "{evex} ");
}
