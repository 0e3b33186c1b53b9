#include "daemon/measure/count/listing.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/measure/count/lanes.h"

/* What is known of each byte. */
enum { STARTS = 1, LEADS = 2, COVERED = 4 };

struct survey {
    const struct count_program *program;
    uint8_t *marks;
    uint32_t *pending;
    uint32_t pending_count, start_count;
};

const char *listing_refusal(const struct count_program *program,
                            const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;

    if (!instruction->valid)
        return "starts an instruction that the decoder does not know";
    if (decode_is_system_call(&program->code, instruction))
        return "makes a system call";
    if (info->mnemonic == ZYDIS_MNEMONIC_XBEGIN)
        return "starts a transaction, whose abort would undo the counts";
    if (info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        (info->meta.category == ZYDIS_CATEGORY_RET && info->mnemonic != ZYDIS_MNEMONIC_RET))
        return "is a far branch, which can change the meaning of the code";
    if (info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && !info->raw.rex.W &&
        memchr(program->code.data + instruction->offset, 0x66, info->raw.prefix_count))
        return "is a branch with an operand-size prefix, on which CPUs disagree";
    return NULL;
}

enum transfer listing_transfer(const struct count_program *program,
                               const struct instruction *instruction)
{
    if (listing_refusal(program, instruction))
        return TRANSFER_REFUSED;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return TRANSFER_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return TRANSFER_CALL;
    case ZYDIS_MNEMONIC_RET:
        return TRANSFER_RETURN;
    default:
        return instruction->info.raw.imm[0].is_relative ? TRANSFER_CONDITIONAL : TRANSFER_NONE;
    }
}

static void reach(struct survey *survey, int64_t offset)
{
    if ((uint64_t)offset >= survey->program->code.size || survey->marks[offset] & STARTS)
        return;
    survey->marks[offset] |= STARTS;
    survey->start_count++;
    survey->pending[survey->pending_count++] = (uint32_t)offset;
}

static void mark_leader(struct survey *survey, int64_t offset)
{
    if ((uint64_t)offset < survey->program->code.size)
        survey->marks[offset] |= LEADS;
}

/* Returns whether the next instruction can follow. */
static bool take(struct survey *survey, const struct instruction *instruction)
{
    const enum transfer transfer = listing_transfer(survey->program, instruction);
    int64_t target;

    for (uint32_t i = 0; i < instruction->length; i++)
        survey->marks[instruction->offset + i] |= COVERED;
    if (decode_direct_target(instruction, &target))
        mark_leader(survey, target);
    if (transfer != TRANSFER_NONE)
        mark_leader(survey, instruction->offset + instruction->length);
    return transfer == TRANSFER_NONE || transfer == TRANSFER_CONDITIONAL ||
           transfer == TRANSFER_CALL;
}

static void traverse(struct survey *survey, uint32_t root)
{
    struct instruction instruction;
    int64_t target;

    reach(survey, root);
    mark_leader(survey, root);
    while (survey->pending_count) {
        decode_at(&survey->program->code, survey->pending[--survey->pending_count], &instruction);
        if (decode_direct_target(&instruction, &target))
            reach(survey, target);
        if (take(survey, &instruction))
            reach(survey, instruction.offset + instruction.length);
    }
}

/* A jump table's cases are among these bytes, and so is data, whose branches are not followed. */
static void sweep(struct survey *survey)
{
    const struct bytes *const code = &survey->program->code;
    struct instruction instruction;

    for (uint32_t offset = 0; offset < code->size; offset++) {
        if (survey->marks[offset] & COVERED)
            continue;
        decode_at(code, offset, &instruction);
        bool fits = instruction.valid;
        for (uint32_t i = 1; i < instruction.length; i++)
            fits &= !(survey->marks[offset + i] & COVERED);
        if (!fits)
            continue;
        survey->marks[offset] |= STARTS;
        survey->start_count++;
        take(survey, &instruction);
    }
}

static bool is_unrepeatable(const struct instruction *instruction)
{
    switch (instruction->valid ? instruction->info.mnemonic : ZYDIS_MNEMONIC_INVALID) {
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_RDPMC:
    case ZYDIS_MNEMONIC_RDPRU:
    case ZYDIS_MNEMONIC_RDPID:
        return true;
    default:
        return false;
    }
}

static void list_instructions(struct survey *survey, struct listing *out)
{
    const struct bytes *const code = &survey->program->code;
    struct instruction instruction = {0};

    out->counter_count = survey->start_count;
    for (uint32_t offset = 0; offset < code->size; offset++) {
        if (!(survey->marks[offset] & STARTS))
            continue;
        /* Where instructions overlap, the next in the list is not the next to run. */
        if (instruction.offset + instruction.length != offset) {
            mark_leader(survey, instruction.offset + instruction.length);
            mark_leader(survey, offset);
        }
        decode_at(code, offset, &instruction);
        const struct lanes lanes = lanes_of(&instruction);
        out->instructions[out->instruction_count++] = (struct listed){
            .offset = offset,
            .mask_counter = lanes.mask == ZYDIS_REGISTER_NONE ? 0 : out->counter_count++,
            .length = (uint8_t)instruction.length,
            .lanes = lanes.available,
            .leads = survey->marks[offset] & LEADS,
            .is_unrepeatable = is_unrepeatable(&instruction),
        };
        out->numbers[offset] = out->instruction_count;
    }
}

bool listing_build(const struct count_program *program, const uint32_t *roots, uint32_t root_count,
                   struct listing *out)
{
    const size_t size = program->code.size;
    struct survey survey = {program, calloc(size, 1), .pending = calloc(size, sizeof(uint32_t))};

    *out = (struct listing){.program = program, .numbers = calloc(size, sizeof *out->numbers)};
    if (survey.marks && survey.pending && out->numbers) {
        traverse(&survey, program->entry);
        for (uint32_t i = 0; i < root_count; i++)
            traverse(&survey, roots[i]);
        for (uint32_t i = 0; i < program->symbol_count; i++)
            traverse(&survey, program->symbols[i].offset);
        sweep(&survey);
        out->instructions = calloc(survey.start_count + 1, sizeof *out->instructions);
        if (out->instructions)
            list_instructions(&survey, out);
    }
    free(survey.marks);
    free(survey.pending);
    return out->instructions != NULL;
}

void listing_free(struct listing *listing)
{
    free(listing->instructions);
    free(listing->numbers);
    *listing = (struct listing){0};
}

uint32_t listing_number_at(const struct listing *listing, int64_t offset)
{
    return (uint64_t)offset < listing->program->code.size ? listing->numbers[offset] : 0;
}

const struct count_symbol *listing_symbol_at(const struct count_program *program, uint32_t offset)
{
    uint32_t low = 0, high = program->symbol_count;

    while (high - low > 1) {
        const uint32_t middle = low + (high - low) / 2;
        *(program->symbols[middle].offset <= offset ? &low : &high) = middle;
    }
    return &program->symbols[low];
}
