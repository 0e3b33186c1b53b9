#include "daemon/measure/call.h"

#include <string.h>

#include "proto/macros.h"

enum {
    VECTOR_ARGUMENTS = 8,
    SLOT_BYTES = 8,
    GUARD_BYTES = 16 * PAGE_BYTES,
    ARGUMENT_CODE_BYTES = 18, /* at most */
    DEFAULT_MXCSR = 0x1f80,
};

/* rsp before the call. Half a page keeps the frame from aliasing the start of a buffer. */
#define STACK_POINTER (CALL_STACK_END - PAGE_BYTES / 2)

/* For each register of an argument, one that a function preserves and that starts with its value.
 */
static const uint8_t saved_copy[] = {
    [RDI] = RBX, [RSI] = RBP, [RDX] = 12, [RCX] = 13, [8] = 14, [9] = 15};

struct code {
    uint8_t bytes[(LIMIT_ARGUMENTS + 2) * ARGUMENT_CODE_BYTES];
    size_t size;
};

void call_place_arguments(const struct argument_list *arguments,
                          struct argument_place out[LIMIT_ARGUMENTS])
{
    static const uint32_t general[] = {RDI, RSI, RDX, RCX, 8, 9};
    uint32_t generals = 0, vectors = 0, slots = 0;
    uint64_t free_address = CALL_BUFFERS_ADDRESS;

    for (size_t i = 0; i < arguments->count; i++) {
        const struct argument *const argument = &arguments->items[i];
        const bool floating = argument->kind == ARGUMENT_FLOAT || argument->kind == ARGUMENT_DOUBLE;
        uint64_t value = argument->bits;

        if (argument->kind == ARGUMENT_BUFFER) {
            const struct buffer *const buffer = &argument->buffer;
            const uint64_t end = ROUND_UP(free_address + buffer->size, PAGE_BYTES);

            value = ROUND_DOWN(end - buffer->size, buffer->alignment);
            free_address = end + GUARD_BYTES;
        }
        if (floating && vectors < VECTOR_ARGUMENTS)
            out[i] = (struct argument_place){IN_VECTOR_REGISTER, vectors++, value};
        else if (!floating && generals < COUNT_OF(general))
            out[i] = (struct argument_place){IN_GENERAL_REGISTER, general[generals++], value};
        else
            out[i] = (struct argument_place){ON_STACK, SLOT_BYTES * ++slots, value};
    }
}

static void put(struct code *code, const void *bytes, size_t size)
{
    memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

static void put_move(struct code *code, uint32_t reg, uint64_t value)
{
    const bool wide = value > UINT32_MAX;
    const uint8_t prefix = (uint8_t)(0x40 | (uint32_t)wide << 3 | reg >> 3),
                  opcode = 0xb8 | (reg & 7);

    put(code, &prefix, prefix != 0x40);
    put(code, &opcode, 1);
    put(code, &value, wide ? sizeof(uint64_t) : sizeof(uint32_t));
}

/* As in a compiled loop, this takes no port; one more operation that does can slow a short function
 * by a third. */
static void put_copy(struct code *code, uint32_t to, uint32_t from)
{
    const uint8_t bytes[] = {(uint8_t)(0x48 | from >> 3 << 2 | to >> 3), 0x89,
                             (uint8_t)(0xc0 | (from & 7) << 3 | (to & 7))};

    put(code, bytes, sizeof bytes);
}

/* A function may overwrite its stack arguments, so each call stores them again. */
static void put_argument(struct code *code, const struct argument_place *place)
{
    put_move(code, place->location == IN_GENERAL_REGISTER ? place->index : RAX, place->value);
    if (place->location == IN_VECTOR_REGISTER) {
        const uint8_t operands = (uint8_t)(0xc0 | place->index << 3);

        put(code, "\x66\x48\x0f\x6e", 4); /* movq xmm, rax */
        put(code, &operands, 1);
    } else if (place->location == ON_STACK) {
        const uint32_t offset = place->index - SLOT_BYTES;

        put(code, "\x48\x89\x84\x24", 4); /* mov [rsp + offset], rax */
        put(code, &offset, sizeof offset);
    }
}

static bool make_code(const struct call *call, const struct argument_place *places,
                      struct bytes *out)
{
    struct code code = {0};
    uint32_t vectors = 0;

    for (size_t i = 0; i < call->arguments->count; i++) {
        if (call->keeps_saved && places[i].location == IN_GENERAL_REGISTER)
            put_copy(&code, places[i].index, saved_copy[places[i].index]);
        else
            put_argument(&code, &places[i]);
        vectors += places[i].location == IN_VECTOR_REGISTER;
    }
    if (vectors) /* a variadic function needs their number */
        put_move(&code, RAX, vectors);
    else
        put(&code, "\x31\xc0", 2); /* xor eax, eax */
    put(&code, "\xe8\0\0\0\0", 5); /* each copy gets its own distance */
    for (uint8_t i = 0; i < call->x87_results; i++)
        put(&code, "\xdd\xd8", 2); /* fstp st0 */
    return bytes_copy(out, code.bytes, code.size);
}

static bool set_register(struct snippet *snippet, enum register_class class, uint8_t index,
                         uint64_t number)
{
    struct register_value value = {class, index, class == REGISTER_MXCSR ? 4 : 8, {0}};

    memcpy(value.bytes, &number, value.size);
    return registers_put(&snippet->registers, &value);
}

bool call_kept_saved(const struct call *call, const struct general_state *after)
{
    struct argument_place places[LIMIT_ARGUMENTS];

    call_place_arguments(call->arguments, places);
    for (size_t i = 0; i < call->arguments->count; i++)
        if (places[i].location == IN_GENERAL_REGISTER &&
            after->registers[saved_copy[places[i].index]] != places[i].value)
            return false;
    return true;
}

struct mapping call_buffer_mapping(const struct buffer *buffer, uint64_t address)
{
    return (struct mapping){
        .address = address,
        .size = buffer->size,
        .access = buffer->access == BUFFER_READ ? MAPPING_READ : MAPPING_WRITE,
        .bytes = buffer->pattern,
        .repeats = true,
        .random = buffer->random,
    };
}

bool call_build_snippet(const struct call *call, const struct job_controls *controls,
                        struct snippet *out, struct error *err)
{
    static const struct mapping stack = {CALL_STACK_END - CALL_STACK_BYTES, CALL_STACK_BYTES,
                                         .access = MAPPING_WRITE};
    struct argument_place places[LIMIT_ARGUMENTS] = {0};

    *out = (struct snippet){.fixed_memory = true, .controls = *controls, .call = call};
    call_place_arguments(call->arguments, places);
    bool ok = make_code(call, places, &out->code) &&
              set_register(out, REGISTER_GENERAL, RSP, STACK_POINTER) &&
              set_register(out, REGISTER_SEGMENT_BASE, 0, call->image->thread_pointer) &&
              set_register(out, REGISTER_MXCSR, 0, DEFAULT_MXCSR) &&
              snippet_add_mapping(out, &stack);

    for (size_t i = 0; ok && i < SEGMENT_COUNT; i++)
        ok = snippet_add_mapping(out, &call->image->segments[i]);
    for (size_t i = 0; ok && i < call->arguments->count; i++) {
        const struct argument *const argument = &call->arguments->items[i];
        const struct mapping mapping = call_buffer_mapping(&argument->buffer, places[i].value);

        ok = argument->kind != ARGUMENT_BUFFER || snippet_add_mapping(out, &mapping);
        if (ok && places[i].location == IN_GENERAL_REGISTER)
            ok = set_register(out, REGISTER_GENERAL, saved_copy[places[i].index], places[i].value);
    }
    return ok || error_out_of_memory(err);
}
