#include "daemon/code/forms/form.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "proto/spelling.h"

static void name_extension(const ZydisDecodedInstructionMeta *meta, char name[EXTENSION_NAME_SIZE])
{
    const char *const set = ZydisISASetGetString(meta->isa_set);
    const char *usual = ZydisISAExtGetString(meta->isa_ext);

    /* Zydis has one extension for all of AVX-512, and a set for each part at each width. */
    if (!strncmp(set, "AVX512", 6)) {
        snprintf(name, EXTENSION_NAME_SIZE, "%.*s", (int)(strrchr(set, '_') - set), set);
        return;
    }
    switch (meta->isa_set) {
    case ZYDIS_ISA_SET_SSE4:
        usual = "SSE4.1";
        break;
    case ZYDIS_ISA_SET_SSE42:
        usual = "SSE4.2";
        break;
    case ZYDIS_ISA_SET_POPCNT:
        usual = "POPCNT";
        break;
    case ZYDIS_ISA_SET_ADOX_ADCX:
        usual = "ADX";
        break;
    case ZYDIS_ISA_SET_AVX2GATHER:
        usual = "AVX2";
        break;
    case ZYDIS_ISA_SET_LONGMODE:
        usual = "BASE";
        break;
    default:
        break;
    }
    snprintf(name, EXTENSION_NAME_SIZE, "%s", usual);
}

static bool same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_. ");
        b += strspn(b, "-_. ");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

bool form_has_extension(const ZydisDecodedInstructionMeta *meta, const char *name)
{
    char extension[EXTENSION_NAME_SIZE];

    name_extension(meta, extension);
    return same_name(name, extension) || same_name(name, ZydisISASetGetString(meta->isa_set)) ||
           same_name(name, ZydisISAExtGetString(meta->isa_ext)) ||
           (same_name(name, "AVX512") && !strncmp(extension, "AVX512", 6)) ||
           (same_name(name, "AMX") && !strncmp(extension, "AMX", 3));
}

bool form_check_extension(const char *name, struct error *err)
{
    struct spelling search = {.typed = name};

    for (ZydisISAExt ext = 1; ext <= ZYDIS_ISA_EXT_MAX_VALUE; ext++) {
        if (form_has_extension(&(ZydisDecodedInstructionMeta){.isa_ext = ext}, name))
            return true;
        spelling_offer(&search, ZydisISAExtGetString(ext));
    }
    for (ZydisISASet set = 1; set <= ZYDIS_ISA_SET_MAX_VALUE; set++)
        if (form_has_extension(&(ZydisDecodedInstructionMeta){.isa_set = set}, name))
            return true;
    return error_set(err, ERROR_INVALID,
                     "unknown extension \"%.40s\"; give one such as %s, SSE4.2 or AVX512F", name,
                     search.nearest ? search.nearest : "BMI2");
}

static bool uses_class(const struct instruction *instruction, ZydisRegisterClass class)
{
    for (uint8_t i = 0; i < instruction->info.operand_count; i++)
        if (instruction->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            ZydisRegisterGetClass(instruction->operands[i].reg.value) == class)
            return true;
    return false;
}

enum form_class form_classify(const struct instruction *instruction)
{
    static const ZydisRegisterClass vectors[] = {ZYDIS_REGCLASS_MMX,  ZYDIS_REGCLASS_XMM,
                                                 ZYDIS_REGCLASS_YMM,  ZYDIS_REGCLASS_ZMM,
                                                 ZYDIS_REGCLASS_MASK, ZYDIS_REGCLASS_TMM};
    const ZydisDecodedInstruction *const info = &instruction->info;

    if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
        return FORM_SCALAR;
    if (info->mnemonic == ZYDIS_MNEMONIC_CLZERO)
        return FORM_MEMORY;
    for (uint8_t i = 0; i < info->operand_count; i++)
        if (instruction->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            instruction->operands[i].mem.type != ZYDIS_MEMOP_TYPE_AGEN)
            return FORM_MEMORY;
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        if (uses_class(instruction, vectors[i]))
            return FORM_VECTOR;
    /* vzeroupper and vzeroall list no operands. */
    return info->meta.isa_ext == ZYDIS_ISA_EXT_AVX ? FORM_VECTOR : FORM_SCALAR;
}

const char *form_class_name(enum form_class class)
{
    static const char *const names[FORM_CLASS_COUNT] = {"scalar", "vector", "memory"};

    return names[class];
}

/* Where Zydis's attributes and categories do not tell. */
static bool skip_by_mnemonic(ZydisMnemonic mnemonic, enum form_skip *skip)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
        *skip = SKIP_NONE;
        return true;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        *skip = SKIP_CONTROL_FLOW;
        return true;
    case ZYDIS_MNEMONIC_CLI:
    case ZYDIS_MNEMONIC_STI:
        *skip = SKIP_PRIVILEGED;
        return true;
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_WRPKRU:
        *skip = SKIP_SYSTEM;
        return true;
    default:
        return false;
    }
}

static bool is_system_extension(ZydisISAExt extension)
{
    switch (extension) {
    case ZYDIS_ISA_EXT_ENQCMD:
    case ZYDIS_ISA_EXT_KEYLOCKER:
    case ZYDIS_ISA_EXT_KEYLOCKER_WIDE:
    case ZYDIS_ISA_EXT_MONITOR:
    case ZYDIS_ISA_EXT_MONITORX:
    case ZYDIS_ISA_EXT_PT:
    case ZYDIS_ISA_EXT_RDPRU:
    case ZYDIS_ISA_EXT_RTM:
    case ZYDIS_ISA_EXT_SGX:
    case ZYDIS_ISA_EXT_SGX_ENCLV:
    case ZYDIS_ISA_EXT_SMX:
    case ZYDIS_ISA_EXT_SNP:
    case ZYDIS_ISA_EXT_SVM:
    case ZYDIS_ISA_EXT_VMFUNC:
    case ZYDIS_ISA_EXT_VTX:
    case ZYDIS_ISA_EXT_WAITPKG:
        return true;
    default:
        return false;
    }
}

static enum form_skip why_skipped(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    enum form_skip skip;

    if (skip_by_mnemonic(info->mnemonic, &skip))
        return skip;
    if (info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED)
        return SKIP_PRIVILEGED;
    switch (info->meta.category) {
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_UNCOND_BR:
        return SKIP_CONTROL_FLOW;
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_SYSRET:
        return SKIP_PRIVILEGED;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSTEM:
        return SKIP_SYSTEM;
    default:
        return is_system_extension(info->meta.isa_ext) ||
                       uses_class(instruction, ZYDIS_REGCLASS_SEGMENT)
                   ? SKIP_SYSTEM
                   : SKIP_NONE;
    }
}

void form_describe(const struct encoding *encoding, struct form *out)
{
    static const char *const encodings[] = {"legacy", "3dnow", "xop", "vex", "evex", "mvex"};
    const ZydisDecodedInstruction *const info = &encoding->decoded.info;

    *out = (struct form){
        .mnemonic = ZydisMnemonicGetString(info->mnemonic),
        .isa_set = ZydisISASetGetString(info->meta.isa_set),
        .encoding = encodings[info->encoding],
        .class = form_classify(&encoding->decoded),
        .skip = why_skipped(&encoding->decoded),
        .missing_extension = isa_missing_for_instruction(info),
        .sample_length = info->length,
    };
    if (out->missing_extension && !out->skip)
        out->skip = SKIP_MISSING_EXTENSION;
    notation_print(encoding, out->text);
    name_extension(&info->meta, out->extension);
    memcpy(out->sample, encoding->bytes, info->length);
}

bool form_decode(const struct form *form, ZydisDecodedInstruction *out)
{
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decode_decoder(), NULL, form->sample,
                                                      form->sample_length, out));
}

void form_fit(struct form *form, const json_t *extensions)
{
    ZydisDecodedInstruction info;

    if ((form->skip && form->skip != SKIP_MISSING_EXTENSION) || !form_decode(form, &info))
        return;
    form->missing_extension = isa_missing_among(&info, extensions);
    form->skip = form->missing_extension ? SKIP_MISSING_EXTENSION : SKIP_NONE;
}

json_t *form_to_json(const struct form *form)
{
    const bool known = form->skip != SKIP_NO_ENCODING;

    return json_pack("{ss ss ss? ss? ss? ss?}", "text", form->text, "mnemonic", form->mnemonic,
                     "extension", known ? form->extension : NULL, "isa_set", form->isa_set, "class",
                     known ? form_class_name(form->class) : NULL, "encoding", form->encoding);
}

json_t *form_skip_to_json(const struct form *form)
{
    static const char *const reasons[][2] = {
        [SKIP_NO_ENCODING] = {"no_encoding", "Zydis cannot encode it for a 64-bit CPU of today"},
        [SKIP_CONTROL_FLOW] = {"control_flow", "it branches or traps"},
        [SKIP_PRIVILEGED] = {"privileged", "only the kernel may run it"},
        [SKIP_SYSTEM] = {"system", "it depends on the kernel, the hypervisor or a device"},
        [SKIP_MISSING_EXTENSION] = {"missing_extension", "this machine lacks "},
    };
    const char *const missing = form->skip == SKIP_MISSING_EXTENSION ? form->missing_extension : "";
    json_t *const json = form_to_json(form);

    if (!json_object_update_new(json, json_pack("{ss ss+}", "reason", reasons[form->skip][0],
                                                "detail", reasons[form->skip][1], missing)))
        return json;
    json_decref(json);
    return NULL;
}
