#include "daemon/measure/decode.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"

static ZydisDecoder decoder;
static ZydisFormatter formatter;
static pthread_once_t zydis_once = PTHREAD_ONCE_INIT;

static void zydis_set_up(void)
{
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    /* No current CPU has MPX; its encodings are no-ops there. */
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                              (ZyanUPointer)ZYDIS_PADDING_DISABLED);
}

const ZydisDecoder *decode_decoder(void)
{
    pthread_once(&zydis_once, zydis_set_up);
    return &decoder;
}

static ZyanStatus decode_with_status(const struct bytes *code, uint32_t offset,
                                     struct instruction *out)
{
    const ZyanStatus status = ZydisDecoderDecodeFull(
        decode_decoder(), code->data + offset, code->size - offset, &out->info, out->operands);

    out->offset = offset;
    out->valid = ZYAN_SUCCESS(status);
    out->length = out->valid ? out->info.length : 1;
    out->reachable = false;
    return status;
}

void decode_at(const struct bytes *code, uint32_t offset, struct instruction *out)
{
    decode_with_status(code, offset, out);
}

void decode_format(const struct bytes *code, const struct instruction *instruction, uint64_t origin,
                   char text[INSTRUCTION_TEXT_SIZE])
{
    if (!instruction->valid || ZYAN_FAILED(ZydisFormatterFormatInstruction(
                                   &formatter, &instruction->info, instruction->operands,
                                   instruction->info.operand_count_visible, text,
                                   INSTRUCTION_TEXT_SIZE, origin + instruction->offset, NULL)))
        snprintf(text, INSTRUCTION_TEXT_SIZE, ".byte 0x%02x", code->data[instruction->offset]);
}

bool decode_blame(const struct bytes *code, uint32_t offset, struct error *err)
{
    struct instruction instruction;
    char text[INSTRUCTION_TEXT_SIZE];
    const struct error cause = *err;

    decode_at(code, offset, &instruction);
    decode_format(code, &instruction, 0, text);
    error_set(err, cause.code, "`%s` at offset %" PRIu32 " %s", text, offset, cause.message);
    memcpy(err->instruction, text, sizeof text);
    err->has_offset = true;
    err->offset = offset;
    err->has_address = cause.has_address;
    err->address = cause.address;
    return false;
}

bool decode_falls_through(const ZydisDecodedInstruction *info)
{
    return info->meta.category != ZYDIS_CATEGORY_RET && info->mnemonic != ZYDIS_MNEMONIC_JMP &&
           info->mnemonic != ZYDIS_MNEMONIC_UD2;
}

static bool is_indirect(const ZydisDecodedInstruction *info)
{
    return info->meta.category == ZYDIS_CATEGORY_RET ||
           ((info->mnemonic == ZYDIS_MNEMONIC_JMP || info->mnemonic == ZYDIS_MNEMONIC_CALL) &&
            !info->raw.imm[0].is_relative);
}

struct traversal {
    struct decoding *decoding;
    uint32_t *pending;
    uint32_t pending_count;
    size_t covered_bytes;
};

static void reach(struct traversal *traversal, uint32_t offset)
{
    struct decoding *const decoding = traversal->decoding;

    if (offset < decoding->code->size && !decoding->reachable[offset]) {
        decoding->reachable[offset] = true;
        traversal->pending[traversal->pending_count++] = offset;
    }
}

static bool visit(struct traversal *traversal, uint32_t offset, struct error *err)
{
    struct decoding *const decoding = traversal->decoding;
    const struct bytes *const code = decoding->code;
    struct instruction instruction;
    const ZydisDecodedInstruction *const info = &instruction.info;

    if (decode_with_status(code, offset, &instruction) == ZYDIS_STATUS_NO_MORE_DATA) {
        error_set(err, ERROR_ILLEGAL_INSTRUCTION,
                  "starts an instruction that the end of the code cuts off");
        return decode_blame(code, offset, err);
    }
    if (!instruction.valid) {
        decoding->opaque = true;
        return true;
    }
    traversal->covered_bytes += instruction.length;
    if (is_indirect(info) && (!decoding->indirect_count++ || offset < decoding->first_indirect))
        decoding->first_indirect = offset;
    int64_t target;

    if (decode_direct_target(&instruction, &target)) {
        if (target < 0 || target > (int64_t)code->size) {
            error_set(err, ERROR_MEMORY_FAULT,
                      "branches out of the snippet, where there is no code; remove it, or make it "
                      "branch to a label inside");
            return decode_blame(code, offset, err);
        }
        reach(traversal, (uint32_t)target);
    }
    if (decode_falls_through(info))
        reach(traversal, offset + instruction.length);
    return true;
}

bool decode_code(const struct bytes *code, struct decoding *out, struct error *err)
{
    *out = (struct decoding){.code = code, .reachable = calloc(code->size + 1, sizeof(bool))};
    struct traversal traversal = {out, .pending = calloc(code->size + 1, sizeof(uint32_t))};
    bool ok = out->reachable && traversal.pending;

    if (ok)
        reach(&traversal, 0);
    else
        error_out_of_memory(err);
    while (ok && traversal.pending_count)
        ok = visit(&traversal, traversal.pending[--traversal.pending_count], err);
    out->has_data = !out->opaque && traversal.covered_bytes < code->size;
    free(traversal.pending);
    return ok;
}

void decode_free(struct decoding *decoding)
{
    free(decoding->reachable);
    decoding->reachable = NULL;
}

bool decode_next(const struct decoding *decoding, struct instruction *instruction)
{
    const uint32_t offset = instruction->offset + instruction->length;

    if (offset >= decoding->code->size)
        return false;
    decode_at(decoding->code, offset, instruction);
    instruction->reachable = decoding->reachable[offset];
    /* Data that reads as an instruction must not swallow the code after it. */
    if (!instruction->reachable &&
        memchr(&decoding->reachable[offset], true, instruction->length)) {
        instruction->valid = false;
        instruction->length = 1;
    }
    return true;
}

json_t *decode_to_json(const struct decoding *decoding)
{
    const struct bytes *const code = decoding->code;
    json_t *const list = json_array();
    struct instruction instruction = {0};
    bool more;

    while ((more = decode_next(decoding, &instruction)) &&
           json_array_size(list) < LIMIT_LISTED_INSTRUCTIONS) {
        char text[INSTRUCTION_TEXT_SIZE];

        decode_format(code, &instruction, 0, text);
        if (json_array_append_new(list, json_pack("{sI ss}", "offset",
                                                  (json_int_t)instruction.offset, "text", text))) {
            json_decref(list);
            return NULL;
        }
    }
    return json_pack("{so so so*}", "hex", hex_bytes_json(code->data, code->size), "instructions",
                     list, "truncated", more ? json_true() : NULL);
}

bool decode_needs_alignment(const struct instruction *instruction,
                            const ZydisDecodedOperand *operand)
{
    const ZydisDecodedInstruction *const info = &instruction->info;

    if (operand->size < 128)
        return false;
    switch (info->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_SSE1:
    case ZYDIS_EXCEPTION_CLASS_AVX1:
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E1NF:
        return true;
    default:
        break;
    }
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_LDDQU:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_PCMPESTRI:
    case ZYDIS_MNEMONIC_PCMPESTRM:
    case ZYDIS_MNEMONIC_PCMPISTRI:
    case ZYDIS_MNEMONIC_PCMPISTRM:
        return false;
    default:
        return info->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
               info->meta.isa_ext != ZYDIS_ISA_EXT_X87;
    }
}

int decode_general_index(ZydisRegister reg)
{
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? (int)(whole - ZYDIS_REGISTER_RAX)
               : -1;
}

bool decode_is_system_call(const struct bytes *code, const struct instruction *instruction)
{
    const ZydisMnemonic mnemonic = instruction->info.mnemonic;

    return instruction->valid &&
           (mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_SYSENTER ||
            (mnemonic == ZYDIS_MNEMONIC_INT &&
             code->data[instruction->offset + instruction->length - 1] == 0x80));
}

bool decode_direct_target(const struct instruction *instruction, int64_t *offset)
{
    if (!instruction->valid || !instruction->info.raw.imm[0].is_relative)
        return false;
    *offset =
        (int64_t)instruction->offset + instruction->length + instruction->info.raw.imm[0].value.s;
    return true;
}

bool decode_is_named(const struct instruction *instruction, const char *part)
{
    return strstr(ZydisMnemonicGetString(instruction->info.mnemonic), part) != NULL;
}
