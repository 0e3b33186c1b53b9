#include "daemon/measure/count/rewrite.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/measure/address_map.h"
#include "daemon/measure/count/lanes.h"
#include "daemon/measure/plan.h"
#include "proto/limits.h"
#include "proto/macros.h"

enum { INT3 = 0xcc, REX_W = 0x48, MODRM_RELATIVE = 0x05, MODRM_DISPLACED = 0x80 };

/* Lies at the end of the counters' pages. */
struct scratch {
    uint64_t registers[GENERAL_COUNT];
    uint64_t next, exit;
};

/* Every piece has the same length wherever its targets lie, so a first pass, which writes nothing,
 * finds the addresses for the second. */
struct writer {
    const struct listing *listing;
    struct rewriting *out;
    uint64_t size;
    uint64_t *landings; /* the address of each instruction's copy, after any block counter */
    uint64_t dispatch, outside, numbers_table, landings_table;
};

#define OPCODE(text) text, sizeof(text) - 1
#define SCRATCH(writer, field)                                                                     \
    ((writer)->out->code_address - sizeof(struct scratch) + offsetof(struct scratch, field))

static uint64_t here(const struct writer *writer)
{
    return writer->out->code_address + writer->size;
}

static void put(struct writer *writer, const void *bytes, size_t size)
{
    if (writer->out->code.data)
        memcpy(writer->out->code.data + writer->size, bytes, size);
    writer->size += size;
}

static void put_number(struct writer *writer, uint64_t number, size_t size)
{
    put(writer, &number, size);
}

/* An instruction that ends in a 32-bit distance to target. */
static void put_relative(struct writer *writer, const void *opcode, size_t size, uint64_t target)
{
    put(writer, opcode, size);
    put_number(writer, target - (here(writer) + 4), 4);
}

static void align(struct writer *writer, uint64_t alignment)
{
    while (writer->size % alignment)
        put_number(writer, INT3, 1);
}

static void move_scratch(struct writer *writer, uint8_t opcode, unsigned reg)
{
    const uint8_t bytes[] = {(uint8_t)(REX_W | reg / 8 << 2), opcode,
                             (uint8_t)(reg % 8 << 3 | MODRM_RELATIVE)};

    put_relative(writer, bytes, sizeof bytes, SCRATCH(writer, registers) + reg * sizeof(uint64_t));
}

static void save(struct writer *writer, unsigned reg)
{
    move_scratch(writer, 0x89, reg);
}

static void restore(struct writer *writer, unsigned reg)
{
    move_scratch(writer, 0x8b, reg);
}

static void load(struct writer *writer, unsigned reg, uint64_t value)
{
    put_number(writer, REX_W | reg / 8, 1);
    put_number(writer, 0xb8 | reg % 8, 1);
    put_number(writer, value, sizeof value);
}

/* Into rax: pushf would write to the red zone. */
static void save_flags(struct writer *writer)
{
    save(writer, RAX);
    put(writer, OPCODE("\x9f\x0f\x90\xc0")); /* lahf; seto al */
}

static void restore_flags(struct writer *writer)
{
    put(writer, OPCODE("\x04\x7f\x9e")); /* add al, 127, which overflows if al is 1; sahf */
    restore(writer, RAX);
}

static uint64_t counter_address(const struct writer *writer, uint32_t index)
{
    return writer->out->counters_address + index * sizeof(uint64_t);
}

/* Goes on at the copy of the address in rcx, whose own value is saved, and counts the arrival. */
static void put_dispatch(struct writer *writer)
{
    const struct count_program *const program = writer->listing->program;

    writer->dispatch = here(writer);
    save_flags(writer);
    save(writer, RDX);
    load(writer, RDX, -program->address);
    put(writer, OPCODE("\x48\x01\xca\x48\x81\xfa")); /* add rdx, rcx; cmp rdx, size */
    put_number(writer, program->code.size, 4);
    put_relative(writer, OPCODE("\x0f\x83"), writer->outside);           /* jae */
    put_relative(writer, OPCODE("\x48\x8d\x0d"), writer->numbers_table); /* lea rcx, [] */
    put(writer, OPCODE("\x8b\x0c\x91\x85\xc9")); /* mov ecx, [rcx + rdx * 4]; test ecx, ecx */
    put_relative(writer, OPCODE("\x0f\x84"), writer->outside);                /* jz */
    put_relative(writer, OPCODE("\x48\x8d\x15"), counter_address(writer, 0)); /* lea rdx, [] */
    put(writer, OPCODE("\x48\xff\x44\xca\xf8")); /* inc qword [rdx + rcx * 8 - 8] */
    put_relative(writer, OPCODE("\x48\x8d\x15"), writer->landings_table); /* lea rdx, [] */
    put(writer, OPCODE("\x48\x8b\x4c\xca\xf8")); /* mov rcx, [rdx + rcx * 8 - 8] */

    const uint64_t resume = here(writer);
    put_relative(writer, OPCODE("\x48\x89\x0d"), SCRATCH(writer, next)); /* mov [], rcx */
    restore_flags(writer);
    restore(writer, RCX);
    restore(writer, RDX);
    put_relative(writer, OPCODE("\xff\x25"), SCRATCH(writer, next)); /* jmp [] */

    writer->outside = here(writer);
    load(writer, RCX, program->address);
    put(writer, OPCODE("\x48\x01\xd1"));                                 /* add rcx, rdx */
    put_relative(writer, OPCODE("\x48\x3b\x0d"), SCRATCH(writer, exit)); /* cmp rcx, [] */
    put_relative(writer, OPCODE("\x0f\x84"), resume);                    /* je */
    writer->out->unknown_target = here(writer);
    put(writer, OPCODE("\x0f\x0b")); /* ud2 */
}

static uint64_t block_address(const struct writer *writer, uint32_t number)
{
    return writer->out->code_address + writer->out->starts[number - 1];
}

static void put_goto(struct writer *writer, int64_t offset)
{
    const uint32_t number = listing_number_at(writer->listing, offset);

    if (number) {
        put_relative(writer, OPCODE("\xe9"), block_address(writer, number));
        return;
    }
    save(writer, RCX);
    load(writer, RCX, writer->listing->program->address + (uint64_t)offset);
    put_relative(writer, OPCODE("\xe9"), writer->dispatch);
}

static void put_entry(struct writer *writer)
{
    const struct count_program *const program = writer->listing->program;

    writer->out->entry = here(writer);
    save(writer, RCX);
    if (program->is_function)
        put(writer, OPCODE("\x48\x8b\x0c\x24")); /* mov rcx, [rsp] */
    else
        load(writer, RCX, program->address + program->code.size);
    put_relative(writer, OPCODE("\x48\x89\x0d"), SCRATCH(writer, exit)); /* mov [], rcx */
    restore(writer, RCX);
    put_goto(writer, program->entry);
}

static void put_block_counter(struct writer *writer, uint32_t index)
{
    save(writer, RAX);
    put_relative(writer, OPCODE("\x48\x8b\x05"), counter_address(writer, index)); /* mov rax, [] */
    put(writer, OPCODE("\x48\x8d\x40\x01")); /* lea rax, [rax + 1], which sets no flag */
    put_relative(writer, OPCODE("\x48\x89\x05"), counter_address(writer, index)); /* mov [], rax */
    restore(writer, RAX);
}

/* Comes before the instruction, since a gather clears its mask and a comparison may set it. */
static void put_lane_counter(struct writer *writer, const struct instruction *instruction,
                             uint32_t index)
{
    const struct lanes lanes = lanes_of(instruction);
    const bool wide = lanes.mask_reader == ZYDIS_MNEMONIC_KMOVQ;
    const ZydisEncoderRequest request = {
        .machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
        .mnemonic = lanes.mask_reader,
        .operand_count = 2,
        .operands = {{ZYDIS_OPERAND_TYPE_REGISTER,
                      .reg.value = wide ? ZYDIS_REGISTER_RCX : ZYDIS_REGISTER_ECX},
                     {ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = lanes.mask}},
    };
    uint8_t reader[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize size = sizeof reader;

    save(writer, RCX);
    save_flags(writer);
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, reader, &size)))
        put(writer, reader, size);
    else
        put(writer, OPCODE("\x0f\x0b")); /* ud2 */
    put(writer, OPCODE("\x48\xc1\xe1")); /* shl rcx, to drop the bits that belong to no lane */
    put_number(writer, 64U - lanes.available, 1);
    put(writer, OPCODE("\xf3\x48\x0f\xb8\xc9"));                                  /* popcnt rcx */
    put_relative(writer, OPCODE("\x48\x01\x0d"), counter_address(writer, index)); /* add [], rcx */
    restore_flags(writer);
    restore(writer, RCX);
}

/* The index of the RIP-relative operand, or -1. */
static int find_relative(const struct instruction *instruction)
{
    for (uint8_t i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP))
            return i;
    }
    return -1;
}

static bool uses_register(const struct instruction *instruction, int reg)
{
    for (uint8_t i = 0; i < instruction->info.operand_count; i++)
        if (instruction->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            decode_general_index(instruction->operands[i].reg.value) == reg)
            return true;
    return false;
}

static uint64_t next_address(const struct writer *writer, const struct instruction *instruction)
{
    return writer->listing->program->address + instruction->offset + instruction->length;
}

static const uint8_t *bytes_of(const struct writer *writer, const struct instruction *instruction)
{
    return writer->listing->program->code.data + instruction->offset;
}

/* A borrowed register stands in for RIP. No instruction uses all three, and a prefix may turn them
 * into r14, r15 and r11. */
static void put_rebased(struct writer *writer, const struct instruction *instruction, int operand)
{
    static const uint8_t candidates[] = {RSI, RDI, RBX};
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    struct instruction rebased;
    int base = -1;

    memcpy(bytes, bytes_of(writer, instruction), instruction->length);
    for (size_t i = 0; i < COUNT_OF(candidates) && (!i || uses_register(instruction, base)); i++) {
        bytes[instruction->info.raw.modrm.offset] =
            (uint8_t)(MODRM_DISPLACED | instruction->info.raw.modrm.reg << 3 | candidates[i]);
        decode_at(&(struct bytes){bytes, instruction->length}, 0, &rebased);
        base = decode_general_index(rebased.operands[operand].mem.base);
    }
    save(writer, (unsigned)base);
    load(writer, (unsigned)base, next_address(writer, instruction));
    put(writer, bytes, instruction->length);
    restore(writer, (unsigned)base);
}

/* Saves rcx, and turns jmp or call OPERAND into mov rcx, OPERAND. */
static void put_target_load(struct writer *writer, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool relative = find_relative(instruction) >= 0;
    const uint8_t *const modrm = bytes_of(writer, instruction) + info->raw.modrm.offset;

    save(writer, RCX);
    if (relative)
        load(writer, RCX, next_address(writer, instruction));
    if (info->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS))
        put_number(writer, info->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS ? 0x64 : 0x65, 1);
    if (info->address_width == 32)
        put_number(writer, 0x67, 1);
    put_number(writer,
               relative ? REX_W : REX_W | (unsigned)(info->raw.rex.X << 1 | info->raw.rex.B), 1);
    put_number(writer, 0x8b, 1);
    put_number(writer, RCX << 3 | (relative ? MODRM_DISPLACED | RCX : *modrm & 0xc7U), 1);
    put(writer, modrm + 1, instruction->length - info->raw.modrm.offset - 1U);
}

/* Points the distance that ends at from to this place. */
static void land_here(struct writer *writer, uint64_t from, size_t distance_size)
{
    const uint64_t distance = writer->size - from;

    if (writer->out->code.data)
        memcpy(writer->out->code.data + from - distance_size, &distance, distance_size);
}

static void put_jump_or_call(struct writer *writer, const struct instruction *instruction,
                             bool calls)
{
    int64_t target;
    const bool direct = decode_direct_target(instruction, &target);

    if (!direct)
        put_target_load(writer, instruction);
    if (calls)
        put(writer, OPCODE("\xff\x35\0\0\0\0")); /* push [], the number after the jump */
    const uint64_t after_push = writer->size;
    if (direct)
        put_goto(writer, target);
    else
        put_relative(writer, OPCODE("\xe9"), writer->dispatch);
    if (!calls)
        return;
    align(writer, sizeof(uint64_t)); /* the program may have set the alignment check flag */
    land_here(writer, after_push, 4);
    put_number(writer, next_address(writer, instruction), sizeof(uint64_t));
}

static void put_conditional(struct writer *writer, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool tests_rcx = info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && info->opcode >= 0xe0;
    const uint8_t condition = info->opcode & 0xf;
    int64_t target = 0;

    decode_direct_target(instruction, &target);
    const uint32_t number = listing_number_at(writer->listing, target);
    if (number && !tests_rcx) {
        put_relative(writer, (uint8_t[]){0x0f, 0x80 | condition}, 2, block_address(writer, number));
        return;
    }
    /* loop and jrcxz have neither a long form nor an opposite. */
    if (tests_rcx)
        put(writer, bytes_of(writer, instruction), instruction->length - 1);
    else
        put_number(writer, 0x70U | condition, 1);
    put(writer, OPCODE("\x02\xeb\0")); /* over this jump, which skips the next */
    const uint64_t after_skip = writer->size;
    put_goto(writer, target);
    land_here(writer, after_skip, 1);
}

static void put_return(struct writer *writer, const struct instruction *instruction)
{
    save(writer, RCX);
    put(writer, OPCODE("\x59")); /* pop rcx */
    if (instruction->info.raw.imm[0].size) {
        put(writer, OPCODE("\x48\x8d\xa4\x24")); /* lea rsp, [rsp + count] */
        put_number(writer, (uint16_t)instruction->info.raw.imm[0].value.u, 4);
    }
    put_relative(writer, OPCODE("\xe9"), writer->dispatch);
}

/* Returns whether the copy falls through. */
static bool put_instruction(struct writer *writer, const struct instruction *instruction)
{
    const enum transfer transfer = listing_transfer(writer->listing->program, instruction);

    switch (transfer) {
    case TRANSFER_NONE:
        if (find_relative(instruction) >= 0)
            put_rebased(writer, instruction, find_relative(instruction));
        else
            put(writer, bytes_of(writer, instruction), instruction->length);
        return true;
    case TRANSFER_CONDITIONAL:
        put_conditional(writer, instruction);
        return true;
    case TRANSFER_JUMP:
    case TRANSFER_CALL:
        put_jump_or_call(writer, instruction, transfer == TRANSFER_CALL);
        break;
    case TRANSFER_RETURN:
        put_return(writer, instruction);
        break;
    case TRANSFER_REFUSED:
        put(writer, OPCODE("\x0f\x0b")); /* ud2 */
        break;
    }
    return false;
}

static void put_program(struct writer *writer)
{
    const struct listing *const listing = writer->listing;
    const struct bytes *const code = &listing->program->code;
    struct instruction instruction;

    writer->size = 0;
    put_dispatch(writer);
    put_entry(writer);
    for (uint32_t i = 0; i < listing->instruction_count; i++) {
        const struct listed *const listed = &listing->instructions[i];
        const uint32_t next = listed->offset + listed->length;

        writer->out->starts[i] = (uint32_t)writer->size;
        if (listed->leads)
            put_block_counter(writer, i);
        writer->landings[i] = here(writer);
        decode_at(code, listed->offset, &instruction);
        if (listed->mask_counter)
            put_lane_counter(writer, &instruction, listed->mask_counter);
        if (put_instruction(writer, &instruction) && listing_number_at(listing, next) != i + 2)
            put_goto(writer, next);
    }
    writer->out->starts[listing->instruction_count] = (uint32_t)writer->size;

    align(writer, LINE_BYTES);
    writer->landings_table = here(writer);
    put(writer, writer->landings, listing->instruction_count * sizeof *writer->landings);
    writer->numbers_table = here(writer);
    put(writer, listing->numbers, code->size * sizeof *listing->numbers);
    align(writer, PAGE_BYTES);
}

static bool write_twice(struct writer *writer, struct error *err)
{
    struct rewriting *const out = writer->out;

    put_program(writer);
    if (out->counters_size + writer->size > LIMIT_REWRITTEN_BYTES)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "with its counters the code would take %u MiB, and the limit is %d; "
                         "count a smaller part of it",
                         (unsigned)((out->counters_size + writer->size) >> 20),
                         LIMIT_REWRITTEN_BYTES >> 20);
    out->code = (struct bytes){malloc(writer->size), writer->size};
    if (!out->code.data)
        return error_out_of_memory(err);
    put_program(writer);
    return true;
}

bool rewrite_program(const struct listing *listing, uint64_t address, struct rewriting *out,
                     struct error *err)
{
    const uint64_t counters_size =
        ROUND_UP(listing->counter_count * sizeof(uint64_t) + sizeof(struct scratch), PAGE_BYTES);
    struct writer writer = {listing, out,
                            .landings = calloc(listing->instruction_count, sizeof(uint64_t))};

    *out = (struct rewriting){
        .counters_address = address,
        .counters_size = counters_size,
        .code_address = address + counters_size,
        .starts = calloc(listing->instruction_count + 1, sizeof *out->starts),
    };
    const bool ok =
        writer.landings && out->starts ? write_twice(&writer, err) : error_out_of_memory(err);
    free(writer.landings);
    return ok;
}

void rewrite_free(struct rewriting *rewriting)
{
    free(rewriting->code.data);
    free(rewriting->starts);
    *rewriting = (struct rewriting){0};
}

const struct listed *rewrite_find_original(const struct rewriting *rewriting,
                                           const struct listing *listing, uint64_t address)
{
    const uint64_t offset = address - rewriting->code_address;

    for (uint32_t i = 0; i < listing->instruction_count; i++)
        if (rewriting->starts[i] <= offset && offset < rewriting->starts[i + 1])
            return &listing->instructions[i];
    return NULL;
}
