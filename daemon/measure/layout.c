#include "daemon/measure/layout.h"

#include <string.h>

#include "daemon/measure/address_map.h"
#include "proto/macros.h"

enum { INT3 = 0xcc, BODY_OVERHEAD_BYTES = 192, GAP_CHOICES = 8, BALLAST_MULTIPLIES = 64 };

struct writer {
    const struct plan *plan;
    uint8_t *out;
    uint32_t size;
    uint32_t placement; /* the bits that no gap has used */
};

#define CONTROL(field) offsetof(struct harness_control, field)
#define OPCODE(text) text, sizeof(text) - 1

static void put(struct writer *writer, const void *bytes, size_t size)
{
    memcpy(writer->out + writer->size, bytes, size);
    writer->size += (uint32_t)size;
}

/* An instruction that ends in a 32-bit distance to target. */
static void put_relative(struct writer *writer, const char *opcode, size_t size, uint64_t target)
{
    put(writer, opcode, size);
    const uint32_t distance = (uint32_t)(target - (writer->plan->code_address + writer->size + 4));
    put(writer, &distance, sizeof distance);
}

static void put_control(struct writer *writer, const char *opcode, size_t size, size_t field)
{
    put_relative(writer, opcode, size, layout_control_address(writer->plan) + field);
}

static void put_jump(struct writer *writer, const char *opcode, size_t size, uint32_t offset)
{
    put_relative(writer, opcode, size, writer->plan->code_address + offset);
}

static void put_copies(struct writer *writer, const struct plan_code *code, uint32_t copies)
{
    const struct plan *const plan = writer->plan;
    const struct fixup *const fixups = PLAN_ARRAY(plan, const struct fixup, code->fixups);
    const uint32_t start = writer->size, size = code->bytes.count, total = copies * size;

    if (!total)
        return;
    put(writer, PLAN_ARRAY(plan, const uint8_t, code->bytes), size);
    for (uint32_t done = size; done < total; done *= 2)
        put(writer, writer->out + start, MIN_OF(done, total - done));

    for (uint32_t i = 0; i < code->fixups.count; i++) {
        for (uint32_t copy = start; copy < writer->size; copy += size) {
            const uint64_t next = plan->code_address + copy + fixups[i].next_instruction;
            const uint32_t distance = (uint32_t)(fixups[i].target - next);
            __builtin_memcpy(writer->out + copy + fixups[i].offset, &distance, sizeof distance);
        }
    }
}

/* The count lives in memory, so the loop takes no register from the snippet. */
static void put_loop(struct writer *writer, uint32_t start)
{
    if (!writer->plan->keeps_flags) {
        put_control(writer, OPCODE("\x48\xff\x0d"), CONTROL(loops_left)); /* dec */
        put_jump(writer, OPCODE("\x0f\x85"), start);                      /* jnz */
        return;
    }
    put_control(writer, OPCODE("\x48\x89\x0d"), CONTROL(saved_rcx));  /* mov [], rcx */
    put_control(writer, OPCODE("\x48\x8b\x0d"), CONTROL(loops_left)); /* mov rcx, [] */
    put(writer, OPCODE("\x48\x8d\x49\xff"));                          /* lea rcx, [rcx - 1] */
    put_control(writer, OPCODE("\x48\x89\x0d"), CONTROL(loops_left)); /* mov [], rcx */
    put(writer, OPCODE("\xe3\x0c"));                                  /* jrcxz past the next two */
    put_control(writer, OPCODE("\x48\x8b\x0d"), CONTROL(saved_rcx));  /* mov rcx, [] */
    put_jump(writer, OPCODE("\xe9"), start);                          /* jmp */
}

/* A lone call is set against an empty pass. The way out sometimes stalls for a hundred cycles,
 * which would hide behind the call alone; behind this it hides in both. It takes the room of the
 * copies that a lone call does not have. */
static void put_ballast(struct writer *writer)
{
    put(writer, OPCODE("\x0f\xae\xe8")); /* lfence */
    for (int i = 0; i < BALLAST_MULTIPLIES; i++)
        put(writer, OPCODE("\x0f\xaf\xc9")); /* imul ecx, ecx */
}

static void pad_to(struct writer *writer, uint32_t offset)
{
    memset(writer->out + writer->size, INT3, offset - writer->size);
    writer->size = offset;
}

static uint32_t take_gap(struct writer *writer)
{
    const uint32_t lines = writer->placement % GAP_CHOICES;

    writer->placement /= GAP_CHOICES;
    return lines * LINE_BYTES;
}

/* Each body has its own entry and exit, so every branch on the timed path has one target. */
static void put_body(struct writer *writer, enum body_kind kind, struct body *body)
{
    const struct plan *const plan = writer->plan;
    const bool timed = kind != BODY_INIT;

    const uint32_t offset = plan->alignment_offset;

    pad_to(writer, ROUND_UP(writer->size, LINE_BYTES) + take_gap(writer) +
                       (kind == BODY_LONG ? offset : offset % LINE_BYTES));
    body->start = writer->size;
    put_copies(writer, timed ? &plan->code : &plan->init, body->copies);

    body->tail = writer->size;
    if (timed && plan->looped && body->copies)
        put_loop(writer, body->start);
    if (timed && plan->refills.count)
        put_ballast(writer);
    put_control(writer, OPCODE("\xff\x25"), timed ? CONTROL(end_timing) : CONTROL(end_init));

    body->tail_end = writer->size;

    pad_to(writer, ROUND_UP(writer->size + 1, LINE_BYTES) + take_gap(writer));
    body->entry = writer->size;
    put_control(writer, OPCODE("\xff\x15"), timed ? CONTROL(begin_timing) : CONTROL(begin_init));
    put_control(writer, OPCODE("\x48\x8b\x25"), CONTROL(snippet_rsp)); /* mov rsp, [] */
    put(writer, OPCODE("\x0f\xae\xe8"));                               /* lfence */
    for (uint8_t i = 0; i < plan->lead_in; i++)
        put(writer, OPCODE("\x49\xff\xc3")); /* inc r11 */
    if (kind == BODY_LONG && plan->stand_in.entry)
        put_control(writer, OPCODE("\xff\x25"), CONTROL(stand_in));
    else
        put_jump(writer, OPCODE("\xe9"), body->start);
    body->end = writer->size;
}

uint64_t layout_capacity(uint64_t code_size, uint64_t init_size, uint32_t unroll,
                         uint32_t alignment_offset)
{
    const uint64_t around =
        (uint64_t)BODY_COUNT * (BODY_OVERHEAD_BYTES + 2 * GAP_CHOICES * LINE_BYTES);
    return ROUND_UP(alignment_offset + 3 * code_size * unroll + init_size + around, PAGE_BYTES);
}

uint64_t layout_control_address(const struct plan *plan)
{
    /* The page's last line is the one that no register starts on. */
    return plan->code_address + plan->code_capacity + PAGE_BYTES - LINE_BYTES;
}

void layout_write(const struct plan *plan, const struct shape *shape, uint8_t *out,
                  struct layout *layout)
{
    struct writer writer = {.plan = plan, .placement = shape->placement};

    writer.out = out;
    layout->bodies[BODY_LONG].copies = shape->long_copies;
    layout->bodies[BODY_SHORT].copies = shape->short_copies;
    layout->bodies[BODY_EMPTY].copies = 0;
    layout->bodies[BODY_INIT].copies = 1;
    for (enum body_kind kind = 0; kind < BODY_COUNT; kind++)
        put_body(&writer, kind, &layout->bodies[kind]);
    pad_to(&writer, ROUND_UP(writer.size, PAGE_BYTES));
}

uint32_t layout_round_copies(uint32_t copies)
{
    if (copies >= 24)
        return ROUND_DOWN(copies, 24);
    return copies >= 8 ? ROUND_DOWN(copies, 4) : MAX_OF(copies, 1);
}
