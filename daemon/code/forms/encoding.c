#include "daemon/code/forms/encoding.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "proto/macros.h"
#include "proto/spelling.h"

enum { WIDE_NOP_OPCODE = 0x1f, MODRM_REG_BITS = 0x38 };

static bool decode_bytes(struct encoding *encoding, size_t length)
{
    decode_at(&(struct bytes){encoding->bytes, length}, 0, &encoding->decoded);
    return encoding->decoded.valid;
}

/* The encoder picks reserved no-ops, which AMD's cores refuse or treat as prefetches. */
static void make_usual_nop(struct encoding *encoding, size_t length)
{
    const uint8_t operand_count = encoding->decoded.info.operand_count_visible;
    uint8_t *const modrm = &encoding->bytes[encoding->decoded.info.raw.modrm.offset];

    modrm[-1] = WIDE_NOP_OPCODE;
    if (operand_count == 1)
        *modrm &= (uint8_t)~MODRM_REG_BITS;
    decode_bytes(encoding, length);
    /* Zydis shows the unused field as a second operand. */
    encoding->decoded.info.operand_count_visible = operand_count;
}

bool encoding_make(const ZydisEncoderRequest *request, struct encoding *out)
{
    ZyanUSize length = sizeof out->bytes;

    if (ZYAN_FAILED(ZydisEncoderEncodeInstruction(request, out->bytes, &length)) ||
        !decode_bytes(out, length) || out->decoded.info.mnemonic != request->mnemonic ||
        out->decoded.info.operand_count_visible != request->operand_count)
        return false;
    if (request->mnemonic == ZYDIS_MNEMONIC_NOP && request->operand_count)
        make_usual_nop(out, length);
    out->request = *request;
    out->request.allowed_encodings = 1U << out->decoded.info.encoding;
    return true;
}

static bool find_masked(const ZydisEncoderRequest *written, ZydisRegister mask,
                        struct encoding *out)
{
    if (!written->operand_count || written->operand_count == ZYDIS_ENCODER_MAX_OPERANDS)
        return false;
    ZydisEncoderRequest request = *written;

    memcpy(&request.operands[2], &written->operands[1], 3 * sizeof *request.operands);
    request.operands[1] =
        (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = mask};
    request.operand_count++;
    return encoding_make(&request, out) &&
           out->decoded.operands[1].encoding == ZYDIS_OPERAND_ENCODING_MASK;
}

bool encoding_find(const ZydisEncoderRequest *written, ZydisRegister mask, struct encoding *out)
{
    if (written->allowed_encodings == ZYDIS_ENCODABLE_ENCODING_EVEX)
        return find_masked(written, mask, out) ||
               (mask == ZYDIS_REGISTER_K0 && encoding_make(written, out) &&
                out->decoded.operands[1].encoding != ZYDIS_OPERAND_ENCODING_MASK);
    if (mask != ZYDIS_REGISTER_K0)
        return false;
    if (encoding_make(written, out))
        return true;
    for (uint8_t i = 3; written->operand_count >= 4 && i >= 2; i--) {
        if (written->operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        ZydisEncoderRequest request = *written;
        request.operands[i].reg.is4 = true;
        return encoding_make(&request, out);
    }
    return false;
}

bool encoding_read(const struct bytes *code, struct encoding *out)
{
    const size_t length = MIN_OF(code->size, sizeof out->bytes);

    memcpy(out->bytes, code->data, length);
    return decode_bytes(out, length) &&
           ZYAN_SUCCESS(ZydisEncoderDecodedInstructionToEncoderRequest(
               &out->decoded.info, out->decoded.operands, out->decoded.info.operand_count_visible,
               &out->request));
}

/* The change is kept, since in fadd st0, st0 either operand can vary, but not both. */
static bool vary_register(ZydisEncoderRequest *request, uint8_t operand)
{
    ZydisRegister *const reg = &request->operands[operand].reg.value;
    const ZydisRegister original = *reg;
    struct encoding varied;

    for (int index = 1; index <= 5 && !encoding_is_high_byte(original); index++) {
        *reg = encoding_register(ZydisRegisterGetClass(original), index);
        if (*reg != original && encoding_make(request, &varied))
            return true;
    }
    *reg = original;
    return false;
}

uint32_t encoding_free_registers(const struct encoding *encoding)
{
    ZydisEncoderRequest request = encoding->request;
    uint32_t free = 0;

    for (uint8_t i = request.operand_count; i-- > 0;)
        if (request.operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER && vary_register(&request, i))
            free |= 1U << i;
    return free;
}

ZydisRegister encoding_register(ZydisRegisterClass class, int index)
{
    const int high_bytes = class == ZYDIS_REGCLASS_GPR8 && index >= 4 ? 4 : 0;

    return ZydisRegisterEncode(class, (uint8_t)(index + high_bytes));
}

bool encoding_is_high_byte(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

uint8_t encoding_index_bytes(const struct encoding *encoding)
{
    return encoding->decoded.info.opcode & 1 ? 8 : 4;
}

static ZydisMnemonic find_mnemonic(const char *name)
{
    for (ZydisMnemonic mnemonic = 1; mnemonic <= ZYDIS_MNEMONIC_MAX_VALUE; mnemonic++)
        if (!strcasecmp(name, ZydisMnemonicGetString(mnemonic)))
            return mnemonic;
    return ZYDIS_MNEMONIC_INVALID;
}

static ZydisMnemonic find_alias(const char *name)
{
    static const char *const stems[] = {"cmov", "set", "j"};
    static const char *const conditions[][2] = {
        {"e", "z"},   {"ne", "nz"}, {"a", "nbe"}, {"ae", "nb"}, {"c", "b"},
        {"nc", "nb"}, {"nae", "b"}, {"na", "be"}, {"g", "nle"}, {"ge", "nl"},
        {"ng", "le"}, {"nge", "l"}, {"pe", "p"},  {"po", "np"},
    };

    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        const size_t length = strlen(stems[i]);

        for (size_t k = 0; !strncasecmp(name, stems[i], length) && k < COUNT_OF(conditions); k++) {
            char usual[16];

            if (strcasecmp(name + length, conditions[k][0]) != 0)
                continue;
            snprintf(usual, sizeof usual, "%s%s", stems[i], conditions[k][1]);
            return find_mnemonic(usual);
        }
    }
    if (!strcasecmp(name, "movabs"))
        return ZYDIS_MNEMONIC_MOV;
    return strcasecmp(name, "sal") ? ZYDIS_MNEMONIC_INVALID : ZYDIS_MNEMONIC_SHL;
}

ZydisMnemonic encoding_mnemonic(const char *name, struct error *err)
{
    struct spelling search = {.typed = name};
    ZydisMnemonic found = find_mnemonic(name);

    if (found || (found = find_alias(name)))
        return found;
    for (ZydisMnemonic mnemonic = 1; mnemonic <= ZYDIS_MNEMONIC_MAX_VALUE; mnemonic++)
        spelling_offer(&search, ZydisMnemonicGetString(mnemonic));
    if (search.nearest)
        error_set(err, ERROR_INVALID, "unknown mnemonic \"%.40s\"; did you mean \"%s\"?", name,
                  search.nearest);
    else
        error_set(err, ERROR_INVALID,
                  "unknown mnemonic \"%.40s\"; use Intel's name, such as imul or vaddps", name);
    return ZYDIS_MNEMONIC_INVALID;
}
