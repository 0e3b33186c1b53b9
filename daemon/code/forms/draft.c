#include "daemon/code/forms/draft.h"

#include <string.h>

#include "daemon/code/forms/values.h"
#include "daemon/measure/plan.h"
#include "proto/macros.h"

#define TILE_CONFIGURATION_ADDRESS (SUBJECT_DATA_ADDRESS + PAGE_BYTES)

enum { RIP_DISTANCE = 0x10000 };

/* Last come the base that needs a displacement, the register that the harness's loop may borrow,
 * and the one that has short encodings of its own. */
static const int general_order[] = {RBX, RDX, RSI, RDI, 8,   9,   10, 11,
                                    14,  15,  12,  13,  RBP, RCX, RAX};

static size_t place_index(const struct draft *draft, const struct place *place)
{
    return (size_t)(place - draft->subject->places);
}

bool draft_is_legacy(const struct draft *draft)
{
    return draft->subject->encoding.decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

bool draft_is_free(const struct place *place)
{
    return !place->fixed && place->bank <= BANK_TILE;
}

int *draft_register(struct draft *draft, const struct place *place)
{
    return &draft->registers[place_index(draft, place)];
}

void draft_start_with(struct draft *draft, enum register_class class, int index, size_t size,
                      const uint8_t *value)
{
    struct register_value start = {class, (uint8_t)index, (uint8_t)size, {0}};

    memcpy(start.bytes, value, size);
    draft->failed |= !registers_put(&draft->snippet.registers, &start);
}

static void claim(struct draft *draft, enum bank bank, int index, const struct place *place)
{
    static const enum register_class classes[] = {[BANK_GENERAL] = REGISTER_GENERAL,
                                                  [BANK_VECTOR] = REGISTER_VECTOR,
                                                  [BANK_MASK] = REGISTER_MASK,
                                                  [BANK_MMX] = REGISTER_MMX};
    const size_t vector_bytes =
        MAX_OF(draft->subject->encoding.decoded.info.avx.vector_length / 8, 16);

    draft->taken[bank] |= 1U << index;
    if (place && bank < COUNT_OF(classes))
        draft_start_with(draft, classes[bank], index,
                         bank == BANK_VECTOR ? vector_bytes : sizeof(uint64_t), place->value);
}

/* A bit for each register that the place could have. */
static uint32_t available(const struct draft *draft, enum bank bank, const struct place *place)
{
    const struct subject *const subject = draft->subject;
    const bool is_evex = subject->encoding.decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    uint32_t all = 0xff;

    if (bank == BANK_GENERAL && place && subject->has_high_byte) /* which rules out a REX prefix */
        all = subject_place_bytes(subject, place) == 1 ? 0x0f : 0xff & ~(1U << RSP);
    else if (bank == BANK_GENERAL)
        all = 0xffff & ~(1U << RSP);
    else if (bank == BANK_VECTOR)
        all = is_evex ? UINT32_MAX : 0xffff;
    else if (bank == BANK_MASK)
        all = 0xfe;
    return all & ~draft->taken[bank];
}

int draft_room(const struct draft *draft, const struct place *place)
{
    return __builtin_popcount(available(draft, place->bank, place));
}

static int take_from(struct draft *draft, enum bank bank, uint32_t choices,
                     const struct place *place)
{
    int index = choices ? __builtin_ctz(choices) : 0;

    for (size_t i = COUNT_OF(general_order); bank == BANK_GENERAL && i-- > 0;)
        if (choices >> general_order[i] & 1)
            index = general_order[i];
    draft->failed |= !choices;
    claim(draft, bank, index, place);
    return index;
}

int draft_take(struct draft *draft, enum bank bank, const struct place *place)
{
    return take_from(draft, bank, available(draft, bank, place), place);
}

/* Leaves the low general registers to the subject, which may be unable to name others. */
static int take_aside(struct draft *draft, enum bank bank, const struct place *place)
{
    const uint32_t choices = available(draft, bank, NULL);

    return take_from(draft, bank, bank == BANK_GENERAL && choices >> 8 ? choices & ~0xffU : choices,
                     place);
}

int draft_constant(struct draft *draft, const struct place *place)
{
    int *const constant = &draft->constants[place_index(draft, place)];

    if (*constant < 0)
        *constant = take_aside(draft, place->bank, place);
    return *constant;
}

ZydisRegister draft_scratch(struct draft *draft, ZydisRegisterClass class)
{
    if (draft->scratch < 0)
        draft->scratch = take_aside(draft, BANK_GENERAL, NULL);
    return encoding_register(class, draft->scratch);
}

int draft_go_between(struct draft *draft)
{
    if (draft->go_between < 0)
        draft->go_between = take_aside(draft, BANK_GENERAL, NULL);
    return draft->go_between;
}

static void add_region(struct draft *draft, uint64_t address, const uint8_t *pattern)
{
    uint8_t copy[REGISTER_MAX_BYTES];
    const struct memory_region region = {address,
                                         PAGE_BYTES,
                                         {memcpy(copy, pattern, sizeof copy), sizeof copy},
                                         (uint32_t)draft->snippet.memory.count};

    draft->failed |= !memory_map_add(&draft->snippet.memory, &region, &(struct error){0});
}

static void configure_tiles(struct draft *draft)
{
    const ZydisEncoderRequest request = {
        .mnemonic = ZYDIS_MNEMONIC_LDTILECFG,
        .operand_count = 1,
        .operands = {{ZYDIS_OPERAND_TYPE_MEMORY, .mem = {.displacement = TILE_CONFIGURATION_ADDRESS,
                                                         .size = TILE_CONFIGURATION_BYTES}}},
    };
    uint8_t configuration[TILE_CONFIGURATION_BYTES];
    struct encoding load;

    values_tile_configuration(configuration);
    add_region(draft, TILE_CONFIGURATION_ADDRESS, configuration);
    draft->failed |= !encoding_make(&request, &load) ||
                     !bytes_copy(&draft->snippet.init, load.bytes, load.decoded.length);
}

void draft_begin(struct draft *draft, const struct subject *subject)
{
    bool has_vectors = false;

    *draft = (struct draft){.subject = subject, .scratch = -1, .go_between = -1};
    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        draft->constants[i] = -1;
        draft->registers[i] = place->fixed ? subject_register_index(place->reg) : 0;
        if (place->fixed)
            claim(draft, place->bank, draft->registers[i], place);
        has_vectors |= place->bank == BANK_VECTOR || place->bank == BANK_MMX;
    }
    /* Partners put any bits into vectors, and chains may decay. */
    if (has_vectors)
        draft_start_with(draft, REGISTER_MXCSR, 0, sizeof(uint32_t),
                         (const uint8_t *)&(uint32_t){MXCSR_FLUSHING});
    if (subject->in_data_page)
        add_region(draft, SUBJECT_DATA_ADDRESS, subject->memory->value);
    if (subject->uses_tiles)
        configure_tiles(draft);
}

bool draft_finish(struct draft *draft, struct snippet *out)
{
    if (draft->failed || !bytes_copy(&draft->snippet.code, draft->code, draft->size)) {
        snippet_free(&draft->snippet);
        return false;
    }
    *out = draft->snippet;
    return true;
}

static void append(struct draft *draft, const struct encoding *encoding)
{
    const size_t length = encoding->decoded.length;

    draft->failed |= draft->size + length > DRAFT_CAPACITY;
    if (draft->failed)
        return;
    memcpy(draft->code + draft->size, encoding->bytes, length);
    draft->size += length;
}

/* Each copy reaches its own slot, wherever it stands. */
static bool aim_relative(const struct draft *draft, ZydisEncoderRequest *request,
                         struct encoding *encoding)
{
    for (uint8_t i = 0; i < request->operand_count; i++) {
        if (ZydisRegisterGetClass(request->operands[i].mem.base) != ZYDIS_REGCLASS_IP)
            continue;
        request->operands[i].mem.displacement -= (int64_t)(draft->size + encoding->decoded.length);
        return encoding_make(request, encoding);
    }
    return true;
}

static void write_helper(struct draft *draft, ZydisEncoderRequest *request)
{
    struct encoding encoding;

    request->allowed_encodings = (ZydisEncodableEncoding)ENCODING_NOT_EVEX;
    bool found = encoding_find(request, ZYDIS_REGISTER_K0, &encoding);
    if (!found) {
        request->allowed_encodings = ZYDIS_ENCODABLE_ENCODING_EVEX;
        found = encoding_find(request, ZYDIS_REGISTER_K0, &encoding);
    }
    if (found && aim_relative(draft, &encoding.request, &encoding))
        append(draft, &encoding);
    else
        draft->failed = true;
}

void draft_write(struct draft *draft, ZydisMnemonic mnemonic, const ZydisRegister *registers)
{
    ZydisEncoderRequest request = {.mnemonic = mnemonic};

    for (; *registers; registers++)
        request.operands[request.operand_count++] =
            (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = *registers};
    write_helper(draft, &request);
}

/* Cores match loads with stores by more than a byte, so each slot has a word at least. */
static int64_t slot_offset(const struct subject *subject, uint32_t slot)
{
    const uint32_t bytes = subject_place_bytes(subject, subject->memory);

    return subject->updates_memory && bytes <= LINE_BYTES ? slot * MAX_OF(bytes, 8) : 0;
}

static ZydisEncoderRequest subject_request(const struct draft *draft, uint32_t slot)
{
    const struct subject *const subject = draft->subject;
    ZydisEncoderRequest request = subject->encoding.request;

    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        if (place->operand == HIDDEN_OPERAND)
            continue;
        ZydisEncoderOperand *const operand = &request.operands[place->operand];
        if (place->bank == BANK_MEMORY) {
            if (ZydisRegisterGetClass(operand->mem.base) == ZYDIS_REGCLASS_IP)
                operand->mem.displacement = RIP_DISTANCE;
            operand->mem.displacement += slot_offset(subject, slot);
            continue;
        }
        *(place->role == ROLE_BASE    ? &operand->mem.base
          : place->role == ROLE_INDEX ? &operand->mem.index
                                      : &operand->reg.value) =
            encoding_register(ZydisRegisterGetClass(place->reg), draft->registers[i]);
    }
    return request;
}

void draft_write_subject(struct draft *draft, uint32_t slot)
{
    ZydisEncoderRequest request = subject_request(draft, slot);
    struct encoding encoding;

    if (!draft->subject->place_count)
        append(draft, &draft->subject->encoding);
    else if (encoding_make(&request, &encoding) && aim_relative(draft, &request, &encoding))
        append(draft, &encoding);
    else
        draft->failed = true;
}

void draft_write_load(struct draft *draft, ZydisMnemonic mnemonic, ZydisRegister to, uint16_t bytes,
                      int base, uint32_t slot)
{
    const ZydisEncoderRequest store = subject_request(draft, slot);
    ZydisEncoderRequest request = {
        .mnemonic = mnemonic,
        .prefixes = store.prefixes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS),
        .operands = {{ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = to}},
        .operand_count = to ? 2 : 1,
    };
    ZydisEncoderOperand *const memory = &request.operands[request.operand_count - 1];

    *memory = store.operands[draft->subject->memory->operand];
    memory->mem.size = bytes;
    if (decode_general_index(memory->mem.base) >= 0)
        memory->mem.base = encoding_register(ZydisRegisterGetClass(memory->mem.base), base);
    /* The first lane of a scatter adds nothing. */
    if (decode_general_index(memory->mem.index) < 0) {
        memory->mem.index = ZYDIS_REGISTER_NONE;
        memory->mem.scale = 0;
    }
    write_helper(draft, &request);
}

void draft_write_breaker(struct draft *draft, const struct place *place)
{
    const ZydisMnemonic moves[] = {
        [BANK_GENERAL] = ZYDIS_MNEMONIC_MOV,
        [BANK_VECTOR] = draft_is_legacy(draft) ? ZYDIS_MNEMONIC_MOVAPS : ZYDIS_MNEMONIC_VMOVAPS,
        [BANK_MASK] = ZYDIS_MNEMONIC_KMOVW,
        [BANK_MMX] = ZYDIS_MNEMONIC_MOVQ,
    };
    const ZydisRegisterClass class =
        place->bank == BANK_GENERAL ? ZYDIS_REGCLASS_GPR64 : ZydisRegisterGetClass(place->reg);
    const int index = *draft_register(draft, place);

    if (place->bank == BANK_FLAGS) {
        const ZydisRegister scratch = draft_scratch(draft, ZYDIS_REGCLASS_GPR32);

        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_XOR, scratch, scratch);
    } else if (place->bank == BANK_TILE) {
        DRAFT_WRITE(draft, ZYDIS_MNEMONIC_TILEZERO, encoding_register(class, index));
    } else if (place->bank < COUNT_OF(moves)) {
        DRAFT_WRITE(draft, moves[place->bank], encoding_register(class, index),
                    encoding_register(class, draft_constant(draft, place)));
    }
}
