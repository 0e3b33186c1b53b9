#include "daemon/measure/fault.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "daemon/measure/call_fault.h"
#include "daemon/measure/isa.h"

enum trap_vector { TRAP_DEBUG = 1, TRAP_OVERFLOW = 4, TRAP_PAGE_FAULT = 14, TRAP_ALIGNMENT = 17 };
enum { PAGE_FAULT_WRITE = 2 };

/* The message of each explanation goes on from "`instruction` at offset N". */
struct scene {
    const struct fault *fault;
    const struct bytes *code;
    const struct call *call; /* if the code is a function of its image */
    struct instruction instruction;
};

static void set_address(struct error *err, uint64_t address)
{
    err->has_address = true;
    err->address = address;
}

static uint64_t register_value(const struct fault *fault, ZydisRegister reg)
{
    const int index = decode_general_index(reg);

    return index < 0 ? 0 : fault->registers[index];
}

/* False where it takes a vector or the copy's own address to tell. */
static bool effective_address(const struct scene *scene, const ZydisDecodedOperand *operand,
                              uint64_t *address)
{
    const ZydisDecodedOperandMem *const mem = &operand->mem;
    const struct fault *const fault = scene->fault;

    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || mem->type != ZYDIS_MEMOP_TYPE_MEM ||
        mem->base == ZYDIS_REGISTER_RIP)
        return false;
    *address = register_value(fault, mem->base) + register_value(fault, mem->index) * mem->scale +
               (uint64_t)mem->disp.value;
    if (scene->instruction.info.address_width == 32)
        *address = (uint32_t)*address;
    if (mem->segment == ZYDIS_REGISTER_FS || mem->segment == ZYDIS_REGISTER_GS)
        *address += fault->registers[mem->segment == ZYDIS_REGISTER_FS ? FS_BASE : GS_BASE];
    return true;
}

static bool is_privileged(const ZydisDecodedInstruction *info)
{
    return info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
           info->meta.category == ZYDIS_CATEGORY_IO ||
           info->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
           info->meta.category == ZYDIS_CATEGORY_SYSTEM || info->mnemonic == ZYDIS_MNEMONIC_CLI ||
           info->mnemonic == ZYDIS_MNEMONIC_STI;
}

/* The CPU gives no address for these, so it is worked out from the registers. */
static bool explain_operand(const struct scene *scene, const ZydisDecodedOperand *operand,
                            struct error *err)
{
    const unsigned size = operand->size / 8U, alignment = size > 64 ? 64 : size;
    uint64_t address;

    if (!effective_address(scene, operand, &address))
        return false;
    if ((uint64_t)((int64_t)(address << 16) >> 16) != address)
        error_set(err, ERROR_MEMORY_FAULT,
                  "uses the non-canonical address 0x%" PRIx64 ", which no page can have", address);
    else if (alignment && address % alignment &&
             (decode_needs_alignment(&scene->instruction, operand) ||
              scene->fault->trap == TRAP_ALIGNMENT))
        error_set(err, ERROR_MEMORY_FAULT,
                  "uses the misaligned address 0x%" PRIx64 "; it must be aligned to %u bytes",
                  address, alignment);
    else
        return false;
    set_address(err, address);
    return true;
}

static void explain_protection_fault(const struct scene *scene, struct error *err)
{
    const struct instruction *const instruction = &scene->instruction;
    const ZydisDecodedInstruction *const info = &instruction->info;
    bool touches_memory = false;

    if (instruction->valid && is_privileged(info)) {
        error_set(err, ERROR_ILLEGAL_INSTRUCTION, "is privileged, and snippets run in user mode");
        return;
    }
    if (instruction->valid && info->meta.category == ZYDIS_CATEGORY_INTERRUPT) {
        error_set(err, ERROR_TRAP, "raises an interrupt");
        return;
    }
    for (uint8_t i = 0; instruction->valid && i < info->operand_count; i++) {
        if (explain_operand(scene, &instruction->operands[i], err))
            return;
        touches_memory |= instruction->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY;
    }
    if (instruction->valid && info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
        error_set(err, ERROR_MEMORY_FAULT, "branches to a non-canonical address or a bad segment");
    else
        error_set(err, touches_memory ? ERROR_MEMORY_FAULT : ERROR_ILLEGAL_INSTRUCTION,
                  "raises a general protection fault: the CPU refuses the value of an operand");
}

static void explain_page_fault(const struct scene *scene, struct error *err)
{
    const struct fault *const fault = scene->fault;
    const char *const access = fault->trap_error & PAGE_FAULT_WRITE ? "writes" : "reads";
    const char *why = "which belongs to the harness or the kernel";
    char place[CALL_PLACE_TEXT_SIZE];

    if (fault->refusal == REFUSAL_PAGE_LIMIT) {
        error_set(err, ERROR_LIMIT_EXCEEDED,
                  "%s 0x%" PRIx64 " on its way past the limit of %d mapped pages; give the job "
                  "`memory` for more",
                  access, fault->address, LIMIT_MAPPED_PAGES);
        set_address(err, fault->address);
        return;
    }
    if (fault->address < LIMIT_LOWEST_ADDRESS)
        why = "a null or nearly null pointer; nothing can be mapped below 0x10000";
    else if (scene->call && call_fault_place(scene->call, fault->address, place))
        why = place;
    else if (fault->refusal == REFUSAL_FIXED_MEMORY)
        why = "which is outside the job's memory; with `memory` given, no other page is mapped";
    else if (fault->address >= LIMIT_ADDRESS_END)
        why = "which is in the kernel's half of the address space";
    else if (fault->code == SEGV_ACCERR)
        why = "where the code or the harness lies, which is read-only";
    error_set(err, ERROR_MEMORY_FAULT, "%s 0x%" PRIx64 ", %s", access, fault->address, why);
    set_address(err, fault->address);
}

static void explain_illegal(const struct scene *scene, struct error *err)
{
    const struct instruction *const instruction = &scene->instruction;
    const ZydisDecodedInstruction *const info = &instruction->info;
    const char *const missing = instruction->valid ? isa_missing_for_instruction(info) : NULL;

    if (missing)
        error_set(err, ERROR_ILLEGAL_INSTRUCTION, "needs %s, which this CPU lacks", missing);
    else if (instruction->valid && is_privileged(info))
        error_set(err, ERROR_ILLEGAL_INSTRUCTION, "is privileged, and snippets run in user mode");
    else if (instruction->valid)
        error_set(err, ERROR_ILLEGAL_INSTRUCTION, "raises an invalid-opcode exception");
    else
        error_set(err, ERROR_ILLEGAL_INSTRUCTION, "starts no instruction that this CPU knows");
}

static void explain_instruction(const struct scene *scene, struct error *err)
{
    const struct fault *const fault = scene->fault;

    if (fault->signal == SIGSYS || decode_is_system_call(scene->code, &scene->instruction))
        error_set(err, ERROR_FORBIDDEN_SYSCALL, "makes a system call, which no snippet may");
    else if (fault->signal == SIGILL)
        explain_illegal(scene, err);
    else if (fault->signal == SIGTRAP)
        error_set(err, ERROR_TRAP, "raises a %s trap",
                  fault->trap == TRAP_DEBUG ? "debug" : "breakpoint");
    else if (fault->signal == SIGFPE && fault->code == FPE_INTDIV)
        error_set(err, ERROR_ARITHMETIC_FAULT, "divides by zero, or its quotient is too large");
    else if (fault->signal == SIGFPE)
        error_set(err, ERROR_ARITHMETIC_FAULT, "raises an unmasked floating-point exception");
    else if (fault->trap == TRAP_PAGE_FAULT)
        explain_page_fault(scene, err);
    else
        explain_protection_fault(scene, err);
}

/* A trap is raised after its instruction, which for offset 0 was the last of the copy before. */
static uint32_t offset_before(const struct decoding *decoding, uint32_t offset, bool system_call)
{
    const uint32_t end = offset ? offset : (uint32_t)decoding->code->size;
    struct instruction instruction = {0};

    if (system_call)
        return end >= 2 ? end - 2 : 0;
    while (decode_next(decoding, &instruction) && instruction.offset + instruction.length < end)
        continue;
    return instruction.offset;
}

static bool follows_instruction(const struct fault *fault)
{
    return fault->signal == SIGSYS || fault->signal == SIGTRAP ||
           (fault->signal == SIGSEGV && fault->trap == TRAP_OVERFLOW);
}

static bool explain_escape(const struct analysis *analysis, const struct fault *fault,
                           struct error *err)
{
    const struct decoding *const code = &analysis->code;

    if (fault->signal == SIGSYS)
        return error_set(err, ERROR_FORBIDDEN_SYSCALL,
                         "the snippet jumped away and made a system call, which no snippet may");
    if (fault->signal == SIGTRAP && !code->indirect_count)
        return error_set(err, ERROR_TRAP,
                         "the trap flag was set, which traps at every instruction");
    if (fault->place == PLACE_HARNESS || !code->indirect_count)
        return error_set(err, ERROR_MEMORY_FAULT,
                         "the snippet or its init left its code, or damaged the harness: signal %d "
                         "at 0x%" PRIx64,
                         fault->signal, fault->rip);
    error_set(err, ERROR_MEMORY_FAULT,
              "%sleaves the snippet for 0x%" PRIx64 ", where there is no code; a snippet ends by "
              "running off its last instruction",
              code->indirect_count > 1 ? "or a later indirect branch " : "", fault->rip);
    set_address(err, fault->rip);
    return decode_blame(code->code, code->first_indirect, err);
}

static void explain_timeout(const struct snippet *snippet, struct error *err)
{
    error_set(err, ERROR_TIMEOUT,
              "was running when the time was up: no sample finished within %" PRIu32 " ms",
              snippet->controls.timeout_ms);
}

void fault_name_function(struct error *err, const char *symbol, const char *plain_name)
{
    char prefix[sizeof err->symbol + 8];

    snprintf(err->symbol, sizeof err->symbol, "%s", symbol);
    snprintf(prefix, sizeof prefix, "in %.128s, ", plain_name);
    error_prefix(err, prefix);
}

static bool explain_in_function(const struct snippet *snippet, const struct fault *fault,
                                struct error *err)
{
    const struct image *const image = snippet->call->image;
    const uint64_t rip = fault->rip - follows_instruction(fault) - (fault->signal == SIGSYS);

    if (call_fault_explain(snippet->call, rip, fault->trap == TRAP_PAGE_FAULT ? fault->address : 0,
                           err))
        return false;
    const struct image_function *const function = image_function_at(image, rip);
    const struct bytes code = image_code(image, function);
    const uint32_t offset = (uint32_t)(rip - function->address);
    struct scene scene = {.fault = fault, .code = &code, .call = snippet->call};

    decode_at(&code, offset, &scene.instruction);
    if (fault->signal == SIGALRM)
        explain_timeout(snippet, err);
    else
        explain_instruction(&scene, err);
    decode_blame(&code, offset, err);
    fault_name_function(err, function->name, function->plain_name);
    return false;
}

static bool is_in_function(const struct snippet *snippet, const struct fault *fault)
{
    return snippet->call && fault->place == PLACE_ELSEWHERE &&
           (fault->signal != SIGALRM || image_function_at(snippet->call->image, fault->rip));
}

static bool explain_fault(const struct analysis *analysis, const struct fault *fault,
                          struct error *err)
{
    if (is_in_function(analysis->snippet, fault))
        return explain_in_function(analysis->snippet, fault, err);
    if (fault->place != PLACE_CODE && fault->place != PLACE_INIT)
        return explain_escape(analysis, fault, err);

    const bool in_init = fault->place == PLACE_INIT;
    const struct decoding *const decoding = in_init ? &analysis->init : &analysis->code;
    struct scene scene = {.fault = fault, .code = decoding->code};
    const uint32_t offset = follows_instruction(fault)
                                ? offset_before(decoding, fault->offset, fault->signal == SIGSYS)
                                : fault->offset;

    decode_at(scene.code, offset, &scene.instruction);
    if (fault->signal == SIGALRM)
        explain_timeout(analysis->snippet, err);
    else
        explain_instruction(&scene, err);
    decode_blame(scene.code, offset, err);

    if (in_init) {
        error_prefix(err, "in init, ");
    } else if (fault->repetition && !follows_instruction(fault) && fault->signal != SIGALRM) {
        char prefix[48];
        snprintf(prefix, sizeof prefix, "in repetition %" PRIu64 ", ", fault->repetition + 1);
        error_prefix(err, prefix);
    }
    return false;
}

static bool explain_setup(const struct report *report, struct error *err)
{
    const char *const why = strerror(report->failed_errno);

    if (report->failed_step == SETUP_CONFINEMENT)
        return error_set(err, ERROR_INTERNAL, "the job is refused: seccomp cannot be set up: %s",
                         why);
    return error_set(err, ERROR_LIMIT_EXCEEDED, "cannot map the job's %s at its address: %s",
                     report->failed_step == SETUP_CODE ? "code" : "memory", why);
}

bool fault_check(const struct analysis *analysis, const struct findings *findings,
                 struct ticket_reply end, struct error *err)
{
    const struct report *const report = &findings->report;
    const struct fault *const fault = &report->fault;
    const bool exited = end.event == TICKET_EXITED, timed_out = end.event == TICKET_TIMED_OUT;

    if (report->stage == STAGE_FAULTED)
        return explain_fault(analysis, fault, err);
    if (report->stage == STAGE_SETUP_FAILED)
        return explain_setup(report, err);
    if (timed_out ? report->sample_count > 0 : exited && report->stage == STAGE_FINISHED)
        return true;
    if (timed_out && fault->signal == SIGALRM &&
        (fault->place <= PLACE_INIT || is_in_function(analysis->snippet, fault)))
        return explain_fault(analysis, fault, err);
    if (timed_out)
        return error_set(err, ERROR_TIMEOUT, "no sample finished within %" PRIu32 " ms",
                         analysis->snippet->controls.timeout_ms);
    if (!exited && end.detail == SIGKILL)
        return error_set(err, ERROR_INTERNAL,
                         "the job's process was killed from outside, perhaps for want of memory");
    if (!exited && end.detail != SIGSYS)
        return error_set(err, ERROR_MEMORY_FAULT, "the snippet damaged the harness, which died: %s",
                         sigdescr_np((int)end.detail));
    if (exited && end.detail && findings->valid && report->stage == STAGE_SETTING_UP)
        return error_set(err, ERROR_INTERNAL, "the sandbox could not be set up");
    return error_set(err, ERROR_FORBIDDEN_SYSCALL,
                     "the snippet made a system call through the harness, which no snippet may");
}
