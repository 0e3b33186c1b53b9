#include "daemon/measure/flow.h"

#include <stdlib.h>

#include "daemon/measure/address_map.h"
#include "proto/limits.h"
#include "proto/macros.h"

enum { MAX_STEPS = 400, MAX_CELLS = 96 };

struct value {
    uint64_t number;
    bool known;       /* whether number is */
    int8_t base;      /* the source that would make this a pointer */
    source_set terms; /* other sources that went into it */
};

struct cell {
    uint64_t address;
    struct value value;
};

struct machine {
    const struct flow_program *program;
    const struct flow_input *input;
    struct flow *flow;
    const struct step *step;
    bool repeating; /* in the second repetition */
    uint32_t next_access;
    struct value registers[ADDRESS_REGISTER_COUNT];
    struct cell cells[MAX_CELLS]; /* memory that was loaded or stored at a known address */
    uint32_t cell_count;
};

static const struct value unknown = {.base = NO_SOURCE};

static struct value constant(uint64_t number)
{
    return (struct value){number, true, NO_SOURCE, 0};
}

static source_set sources_of(struct value value)
{
    return source_bit(value.base) | value.terms;
}

/* Of a value that has been scaled or narrowed, and so is no longer a pointer. */
static struct value demoted(struct value value, uint64_t number)
{
    return (struct value){number, value.known, NO_SOURCE, sources_of(value)};
}

static struct value sum(const struct machine *machine, struct value a, struct value b)
{
    const source_set pointers = machine->input->pointers;
    const bool b_leads =
        a.base == NO_SOURCE || (source_bit(b.base) & pointers && !(source_bit(a.base) & pointers));

    return (struct value){a.number + b.number, a.known && b.known, (b_leads ? b : a).base,
                          b_leads ? b.terms | sources_of(a) : a.terms | sources_of(b)};
}

static struct value narrowed(struct value value, uint32_t bits)
{
    if (bits >= 64)
        return value;
    value = demoted(value, value.number & ((1ULL << bits) - 1));
    value.terms = bits > 8 ? value.terms : 0; /* a byte is small whatever it holds */
    return value;
}

static struct value read_register(const struct machine *machine, ZydisRegister reg)
{
    const int index = decode_general_index(reg);

    if (index < 0 || (reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH))
        return reg == ZYDIS_REGISTER_NONE ? constant(0) : unknown;
    return narrowed(machine->registers[index],
                    ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg));
}

static struct value address_of(const struct machine *machine, const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *const mem = &operand->mem;

    if (mem->base == ZYDIS_REGISTER_RIP)
        return machine->step->has_target ? constant(machine->step->target) : unknown;

    struct value index = read_register(machine, mem->index);
    if (mem->scale > 1)
        index = demoted(index, index.number * mem->scale);
    struct value address = sum(machine, read_register(machine, mem->base), index);
    address.number += (uint64_t)mem->disp.value;
    if (mem->segment == ZYDIS_REGISTER_FS || mem->segment == ZYDIS_REGISTER_GS) {
        const int base = mem->segment == ZYDIS_REGISTER_FS ? FS_BASE : GS_BASE;
        address = sum(machine, machine->registers[base], address);
    }
    return address;
}

static void note_stride(struct machine *machine, struct value address)
{
    struct flow *const flow = machine->flow;

    if (!address.known || machine->next_access == MAX_ACCESSES) {
        flow->has_unknown_access = true;
        return;
    }
    struct access *const access = &flow->accesses[machine->next_access++];
    if (machine->repeating)
        access->stride = address.number - access->address;
    else
        *access = (struct access){address.number, 0};
    flow->access_count = machine->next_access;
}

static void note_access(struct machine *machine, const ZydisDecodedOperand *operand)
{
    struct flow *const flow = machine->flow;
    struct value address = address_of(machine, operand);

    note_stride(machine, address);
    /* With no pointer and no table's address, some term has to lift it off the first pages. */
    if (address.base == NO_SOURCE && address.terms &&
        operand->mem.disp.value < (int64_t)LIMIT_LOWEST_ADDRESS && !machine->step->has_target &&
        !(address.known && address.number >= CODE_HOME_ADDRESS - CODE_HOME_REACH))
        address.base = (int8_t)__builtin_ctzll(address.terms);

    const source_set base = source_bit(address.base);
    flow->pointers |= base;
    flow->sole_pointers |= address.terms ? 0 : base;
    flow->offsets |= address.terms;
    if (base & ~flow->shifted && address.known &&
        decode_needs_alignment(&machine->step->instruction, operand)) {
        flow->shifted |= base;
        flow->shifts[address.base] = (uint8_t)(-address.number % MIN_OF(operand->size / 8U, 64));
    }
}

static struct cell *find_cell(struct machine *machine, struct value address)
{
    for (uint32_t i = 0; address.known && i < machine->cell_count; i++)
        if (machine->cells[i].address == address.number)
            return &machine->cells[i];
    return NULL;
}

static void store(struct machine *machine, struct value address, struct value value)
{
    struct cell *cell = find_cell(machine, address);

    if (!cell && address.known && machine->cell_count < MAX_CELLS)
        cell = &machine->cells[machine->cell_count++];
    if (cell)
        *cell = (struct cell){address.number, value};
}

static struct load describe_load(const struct machine *machine, struct value address, uint32_t bits)
{
    return (struct load){
        .address = address.known && !machine->repeating ? address.number : 0,
        .size = (uint8_t)MIN_OF(bits / 8, LINE_BYTES),
        .through = address.base,
    };
}

/* Every load takes a number, used or not, so that sources mean the same in every run. */
static struct value load(struct machine *machine, struct value address, uint32_t bits)
{
    struct flow *const flow = machine->flow;
    const struct cell *const cell = find_cell(machine, address);

    if (flow->source_count == MAX_SOURCES)
        return cell ? narrowed(cell->value, bits) : unknown;
    const uint32_t source = flow->source_count++;
    flow->loads[source] = (struct load){.through = NO_SOURCE};
    if (cell)
        return narrowed(cell->value, bits);

    flow->loads[source] = describe_load(machine, address, bits);
    struct value value = {machine->input->values[source], flow->loads[source].address != 0,
                          (int8_t)source, 0};
    value.known &= bits > 8;
    store(machine, address, value);
    return bits > 8 ? narrowed(value, bits) : demoted(value, 0);
}

static struct value read_operand(struct machine *machine, const ZydisDecodedOperand *operand)
{
    switch (operand->type) {
    case ZYDIS_OPERAND_TYPE_REGISTER:
        return read_register(machine, operand->reg.value);
    case ZYDIS_OPERAND_TYPE_MEMORY:
        return load(machine, address_of(machine, operand), operand->size);
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
        return constant(operand->imm.value.u);
    default:
        return unknown;
    }
}

static void write_operand(struct machine *machine, const ZydisDecodedOperand *operand,
                          struct value value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        store(machine, address_of(machine, operand), narrowed(value, operand->size));
        return;
    }
    const int index = decode_general_index(operand->reg.value);
    if (index >= 0 && operand->size >= 32)
        machine->registers[index] = narrowed(value, operand->size);
    else if (index >= 0)
        machine->registers[index].known = false;
}

static struct value sign_extended(struct value value, uint32_t bits)
{
    const uint32_t unused = 64 - MIN_OF(bits, 64);

    value.number = (uint64_t)((int64_t)(value.number << unused) >> unused);
    return value;
}

static struct value combine(const struct machine *machine, ZydisMnemonic mnemonic, struct value a,
                            struct value b)
{
    struct value result = sum(machine, a, b);

    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        return result;
    case ZYDIS_MNEMONIC_SUB:
        return sum(machine, a, demoted(b, -b.number));
    case ZYDIS_MNEMONIC_OR:
        result.number = a.number | b.number;
        return result;
    case ZYDIS_MNEMONIC_AND: /* aligns a pointer, or cuts out an index */
        result.number = a.number & b.number;
        if (b.known && !sources_of(b) && b.number < LIMIT_LOWEST_ADDRESS)
            return (struct value){result.number, result.known, NO_SOURCE, 0};
        return result;
    case ZYDIS_MNEMONIC_IMUL:
        return demoted(result, a.number * b.number);
    case ZYDIS_MNEMONIC_SHL:
        return demoted(result, a.number << b.number % 64);
    case ZYDIS_MNEMONIC_XOR:
        return demoted(result, a.number ^ b.number);
    default:
        return demoted(result, a.number >> b.number % 64);
    }
}

static void run_arithmetic(struct machine *machine)
{
    const struct instruction *const instruction = &machine->step->instruction;
    const ZydisDecodedOperand *const operands = instruction->operands;
    const ZydisMnemonic mnemonic = instruction->info.mnemonic;
    const uint32_t first = instruction->info.operand_count_visible == 3;
    const bool clears = (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB) &&
                        operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                        operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                        operands[0].reg.value == operands[1].reg.value;
    const struct value a = read_operand(machine, &operands[first]);
    const struct value b = read_operand(machine, &operands[first + 1]);

    write_operand(machine, &operands[0], clears ? constant(0) : combine(machine, mnemonic, a, b));
}

static void run_stack(struct machine *machine)
{
    const struct instruction *const instruction = &machine->step->instruction;
    struct value *const rsp = &machine->registers[RSP];

    if (instruction->info.mnemonic == ZYDIS_MNEMONIC_PUSH) {
        const struct value pushed = read_operand(machine, &instruction->operands[0]);
        rsp->number -= 8;
        store(machine, *rsp, pushed);
        return;
    }
    const bool leaves = instruction->info.mnemonic == ZYDIS_MNEMONIC_LEAVE;
    if (leaves)
        *rsp = machine->registers[RBP];
    const struct value popped = load(machine, *rsp, 64);
    rsp->number += 8;
    if (leaves)
        machine->registers[RBP] = popped;
    else
        write_operand(machine, &instruction->operands[0], popped);
}

static void run_division(struct machine *machine)
{
    const ZydisDecodedOperand *const operand = &machine->step->instruction.operands[0];
    struct flow *const flow = machine->flow;
    const int index = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                          ? decode_general_index(operand->reg.value)
                          : -1;
    const struct value dividend = machine->registers[RAX];

    flow->divisors |=
        sources_of(index < 0 ? read_operand(machine, operand) : machine->registers[index]);
    flow->dividends |= sources_of(dividend);
    machine->registers[RAX] = (struct value){.base = NO_SOURCE, .terms = sources_of(dividend)};
    if (operand->size > 8) {
        flow->dividend_highs |= sources_of(machine->registers[RDX]);
        machine->registers[RDX] = unknown;
    }
}

static void note_float_load(struct machine *machine, const ZydisDecodedOperand *operand)
{
    const struct instruction *const instruction = &machine->step->instruction;
    const struct value address = address_of(machine, operand);
    struct flow *const flow = machine->flow;
    struct load found = describe_load(machine, address, operand->size);

    found.float_bytes = facts_float_bytes(instruction, operand);
    if ((found.float_bytes ||
         (machine->program->computes_floats && facts_moves_bits(&instruction->info))) &&
        !find_cell(machine, address) && flow->float_load_count < MAX_FLOAT_LOADS)
        flow->float_loads[flow->float_load_count++] = found;
}

/* What it writes depends on all that it reads, in some way. A register that it only updates, as a
 * string operation or a conditional move does, stays the pointer that it was. */
static void run_unknown(struct machine *machine)
{
    const struct instruction *const instruction = &machine->step->instruction;
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool updates = info->meta.category == ZYDIS_CATEGORY_STRINGOP ||
                         info->meta.category == ZYDIS_CATEGORY_CMOV ||
                         info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    const bool integer = info->meta.exception_class == ZYDIS_EXCEPTION_CLASS_NONE &&
                         info->meta.isa_ext != ZYDIS_ISA_EXT_X87;
    struct value result = unknown;

    if (info->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        machine->flow->offsets |= sources_of(machine->registers[RCX]);
    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
            continue;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !integer)
            note_float_load(machine, operand);
        else
            result.terms |= sources_of(read_operand(machine, operand));
    }
    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        if (updates && operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            result = read_register(machine, operand->reg.value);
            result.known = false;
        }
        write_operand(machine, operand, result);
    }
}

/* False for an instruction that it does not know. */
static bool run_move(struct machine *machine)
{
    const struct instruction *const instruction = &machine->step->instruction;
    const ZydisDecodedOperand *const to = &instruction->operands[0], *const from = to + 1;
    const ZydisMnemonic mnemonic = instruction->info.mnemonic;
    struct value value;

    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        value = read_operand(machine, from);
        break;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        value = sign_extended(read_operand(machine, from), from->size);
        break;
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CQO:
        value = unknown;
        break;
    case ZYDIS_MNEMONIC_LEA:
        value = address_of(machine, from);
        break;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        value = read_operand(machine, to);
        value.number += mnemonic == ZYDIS_MNEMONIC_INC ? 1 : UINT64_MAX;
        break;
    case ZYDIS_MNEMONIC_XCHG:
        value = read_operand(machine, from);
        write_operand(machine, from, read_operand(machine, to));
        break;
    default:
        return false;
    }
    write_operand(machine, to, value);
    return true;
}

static void run_step(struct machine *machine, const struct step *step)
{
    const ZydisDecodedInstruction *const info = &step->instruction.info;

    machine->step = step;
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &step->instruction.operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN)
            note_access(machine, operand);
    }
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_IMUL:
        if (info->mnemonic == ZYDIS_MNEMONIC_IMUL && info->operand_count_visible == 1)
            run_unknown(machine);
        else
            run_arithmetic(machine);
        break;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_LEAVE:
        run_stack(machine);
        break;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        run_division(machine);
        break;
    default:
        if (!run_move(machine))
            run_unknown(machine);
    }
}

void flow_run(const struct flow_program *program, const struct flow_input *input, struct flow *out)
{
    struct machine machine = {.program = program, .input = input, .flow = out};

    *out = (struct flow){.source_count = ADDRESS_REGISTER_COUNT};
    for (int source = 0; source < ADDRESS_REGISTER_COUNT; source++) {
        machine.registers[source] = constant(input->values[source]);
        if (!(input->constants & source_bit(source)))
            machine.registers[source].base = (int8_t)source;
    }
    for (uint32_t i = 0; i < program->init_count; i++)
        run_step(&machine, &program->steps[i]);
    for (int repetition = 0; repetition < 2; repetition++) {
        machine.repeating = repetition > 0;
        machine.next_access = 0;
        for (uint32_t i = program->init_count; i < program->count; i++)
            run_step(&machine, &program->steps[i]);
        for (int source = 0; source < GENERAL_COUNT && !machine.repeating; source++)
            out->kept |= machine.registers[source].base == source ? source_bit(source) : 0;
    }
}

static void add_steps(struct flow_program *program, const struct home *home, uint32_t capacity)
{
    struct instruction instruction = {0};

    while (program->count < capacity && decode_next(home->decoding, &instruction)) {
        if (!instruction.valid || !instruction.reachable)
            continue;
        struct step *const step = &program->steps[program->count++];
        step->instruction = instruction;
        step->has_target = home_target(home, &instruction, &step->target);
    }
}

bool flow_prepare(const struct home *init, const struct home *code, const struct facts *facts,
                  struct flow_program *out)
{
    const size_t bytes = init->decoding->code->size + code->decoding->code->size;
    const uint32_t capacity = (uint32_t)MIN_OF(bytes, MAX_STEPS);

    *out = (struct flow_program){
        .steps = reallocarray(NULL, capacity, sizeof *out->steps),
        .computes_floats = facts->float_bytes != 0,
    };
    if (!out->steps)
        return false;
    add_steps(out, init, MIN_OF(capacity, MAX_STEPS / 2));
    out->init_count = out->count;
    add_steps(out, code, capacity);
    return true;
}
