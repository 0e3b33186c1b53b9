#include "daemon/code/usage.h"

#include <string.h>

#include "daemon/measure/facts.h"
#include "proto/macros.h"

static void note_register(struct usage *usage, ZydisRegister reg)
{
    const int general = decode_general_index(reg);

    usage->registers[general < 0 ? reg : (ZydisRegister)(ZYDIS_REGISTER_RAX + general)] = true;
}

/* A scalar `addss` names a vector register, but computes with one element of it. */
static uint32_t vector_bits(const ZydisDecodedOperand *operand)
{
    switch (ZydisRegisterGetClass(operand->reg.value)) {
    case ZYDIS_REGCLASS_MMX:
        return 64;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return operand->size >= 128 ? operand->size : 0;
    default:
        return 0;
    }
}

static void note_operands(struct usage *usage, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    uint32_t widest = 0;
    bool has_memory = false, has_scalar_element = false;

    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            note_register(usage, operand->mem.base);
            note_register(usage, operand->mem.index);
            has_memory = true;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   !(operand->reg.value == ZYDIS_REGISTER_K0 &&
                     operand->encoding == ZYDIS_OPERAND_ENCODING_MASK)) {
            note_register(usage, operand->reg.value);
            widest = MAX_OF(widest, vector_bits(operand));
        }
        has_scalar_element |= i < info->operand_count_visible && operand->element_count == 1 &&
                              facts_float_bytes(instruction, operand) && !info->avx.broadcast.mode;
    }
    if (!has_scalar_element)
        usage->widest_vector = MAX_OF(usage->widest_vector, widest);
    usage->locked += info->attributes & ZYDIS_ATTRIB_HAS_LOCK ||
                     (info->mnemonic == ZYDIS_MNEMONIC_XCHG && has_memory);
}

static void note_extensions(struct usage *usage, const ZydisDecodedInstruction *info)
{
    struct isa_extension needed[ISA_MAX_EXTENSIONS];

    for (size_t count = isa_extensions(info, needed), i = 0; i < count; i++) {
        uint32_t known = 0;

        while (known < usage->extension_count && usage->extensions[known].name != needed[i].name)
            known++;
        if (known == usage->extension_count && known < USAGE_MAX_EXTENSIONS)
            usage->extensions[usage->extension_count++] = needed[i];
    }
}

void usage_add(struct usage *usage, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;

    if (!instruction->valid) {
        usage->undecoded_bytes++;
        return;
    }
    usage->instructions++;
    usage->classes[form_classify(instruction)]++;
    usage->fences += info->mnemonic == ZYDIS_MNEMONIC_MFENCE ||
                     info->mnemonic == ZYDIS_MNEMONIC_LFENCE ||
                     info->mnemonic == ZYDIS_MNEMONIC_SFENCE;
    usage->matrix |= info->meta.category == ZYDIS_CATEGORY_AMX_TILE;
    if (info->mnemonic != ZYDIS_MNEMONIC_NOP)
        note_operands(usage, instruction);
    note_extensions(usage, info);
}

/* Those that hold data, general ones by their full names. */
static json_t *list_registers(const struct usage *usage)
{
    static const ZydisRegister ranges[][2] = {{ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_R15},
                                              {ZYDIS_REGISTER_ST0, ZYDIS_REGISTER_ST7},
                                              {ZYDIS_REGISTER_MM0, ZYDIS_REGISTER_MM7},
                                              {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_TMM7},
                                              {ZYDIS_REGISTER_K0, ZYDIS_REGISTER_K7}};
    json_t *const list = json_array();
    bool ok = true;

    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        for (ZydisRegister reg = ranges[i][0]; reg <= ranges[i][1]; reg++)
            if (usage->registers[reg])
                ok &=
                    !json_array_append_new(list, json_string_nocheck(ZydisRegisterGetString(reg)));
    if (ok)
        return list;
    json_decref(list);
    return NULL;
}

static bool set_count(json_t *object, const char *key, uint32_t count)
{
    return !json_object_set_new_nocheck(object, key, json_integer(count));
}

bool usage_describe(const struct usage *usage, json_t *summary)
{
    json_t *const mix = json_object(), *const extensions = json_object();
    bool ok = set_count(summary, "instructions", usage->instructions);

    for (enum form_class class = 0; class < FORM_CLASS_COUNT; class ++)
        ok &= set_count(mix, form_class_name(class), usage->classes[class]);
    for (uint32_t i = 0; i < usage->extension_count; i++)
        ok &= !json_object_set_new_nocheck(extensions, usage->extensions[i].name,
                                           json_boolean(usage->extensions[i].present));
    ok &= !json_object_set_new_nocheck(summary, "mix", mix);
    ok &= !json_object_set_new_nocheck(summary, "extensions", extensions);
    return ok && set_count(summary, "widest_vector", usage->widest_vector) &&
           !json_object_set_new_nocheck(summary, "matrix", json_boolean(usage->matrix)) &&
           set_count(summary, "fences", usage->fences) &&
           set_count(summary, "locked", usage->locked) &&
           !json_object_set_new_nocheck(summary, "registers", list_registers(usage)) &&
           (!usage->undecoded_bytes ||
            set_count(summary, "undecoded_bytes", usage->undecoded_bytes));
}
