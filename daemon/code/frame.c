#include "daemon/code/frame.h"

#include "proto/macros.h"

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister reg)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == reg;
}

/* The depth of base + displacement, if base is known to point into the frame. */
static bool depth_of(const struct frame *frame, ZydisRegister base, int64_t displacement,
                     int64_t *out)
{
    if (base != ZYDIS_REGISTER_RSP && !(base == ZYDIS_REGISTER_RBP && frame->has_rbp))
        return false;
    *out = (base == ZYDIS_REGISTER_RSP ? frame->depth : frame->rbp_depth) - displacement;
    return true;
}

/* Of what a `mov` or `lea` puts in its target. */
static bool depth_of_source(const struct frame *frame, const struct instruction *instruction,
                            int64_t *out)
{
    const ZydisDecodedOperand *const source = &instruction->operands[1];

    if (instruction->info.mnemonic == ZYDIS_MNEMONIC_LEA)
        return !source->mem.index && depth_of(frame, source->mem.base, source->mem.disp.value, out);
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_MOV &&
           source->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           depth_of(frame, source->reg.value, 0, out);
}

static void move_rsp(struct frame *frame, const struct instruction *instruction)
{
    const ZydisMnemonic mnemonic = instruction->info.mnemonic;
    const ZydisDecodedOperand *const source = &instruction->operands[1];
    const bool constant = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

    if (constant && mnemonic == ZYDIS_MNEMONIC_SUB)
        frame->depth += source->imm.value.s;
    else if (constant && mnemonic == ZYDIS_MNEMONIC_ADD)
        frame->depth -= source->imm.value.s;
    else if (constant && mnemonic == ZYDIS_MNEMONIC_AND) /* at worst */
        frame->depth += MAX_OF(-source->imm.value.s - 16, 0);
    else if (!depth_of_source(frame, instruction, &frame->depth))
        frame->dynamic = true;
}

static void move_pointers(struct frame *frame, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const ZydisDecodedOperand *const target = &instruction->operands[0];
    const bool writes =
        info->operand_count_visible && target->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

    if (info->meta.category == ZYDIS_CATEGORY_PUSH)
        frame->depth += info->operand_width / 8;
    else if (info->meta.category == ZYDIS_CATEGORY_POP)
        frame->depth -= info->operand_width / 8;
    else if (info->mnemonic == ZYDIS_MNEMONIC_LEAVE)
        frame->depth = frame->rbp_depth - 8;
    else if (writes && info->operand_count_visible > 1 && is_register(target, ZYDIS_REGISTER_RSP))
        move_rsp(frame, instruction);
    else if (writes && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             decode_general_index(target->reg.value) == ZYDIS_REGISTER_RBP - ZYDIS_REGISTER_RAX)
        frame->has_rbp = depth_of_source(frame, instruction, &frame->rbp_depth);
}

void frame_add(struct frame *frame, const struct instruction *instruction, size_t code_size,
               bool follows_branch)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const int32_t known = frame->depths[instruction->offset];
    int64_t depth, target;

    if (follows_branch)
        frame->depth = known ? known - 1 : frame->depth_at_dispatch;
    for (uint8_t i = 0; i < info->operand_count_visible; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
            depth_of(frame, operand->mem.base, operand->mem.disp.value, &depth))
            frame->size = MAX_OF(frame->size, depth);
    }
    move_pointers(frame, instruction);
    frame->size = MAX_OF(frame->size, frame->depth);

    if (info->meta.category != ZYDIS_CATEGORY_COND_BR &&
        info->meta.category != ZYDIS_CATEGORY_UNCOND_BR)
        return;
    if (decode_direct_target(instruction, &target) && (uint64_t)target < code_size)
        frame->depths[target] = (int32_t)CLAMP(frame->depth, 0, INT32_MAX - 1) + 1;
    /* Code that no earlier branch leads to is a loop's body or a switch's case. */
    frame->depth_at_dispatch = MAX_OF(frame->depth_at_dispatch, frame->depth);
}
