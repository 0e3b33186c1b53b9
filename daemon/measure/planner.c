#include "daemon/measure/planner.h"

#include <asm/hwcap2.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "daemon/measure/call.h"
#include "daemon/measure/report.h"
#include "proto/macros.h"

#define DEFAULT_PRECISION 0.005F

enum {
    BODY_BYTES = 4096,  /* so that the three bodies' worth stays well within L1I */
    BODY_BRANCHES = 96, /* and within the first level of the branch target buffer */
    MAX_CODE_CAPACITY = 64 << 20,
    CALL_COPIES = 24,
    SMALLEST_L1D_BYTES = 32 << 10,
    SAMPLES_WITHIN_BUDGET = 3000,

    INIT_HOME_DISTANCE = 64 << 20,
};

/* The plan's arrays grow behind it; its head is copied in last. */
struct builder {
    struct plan head;
    uint8_t *data;
    size_t size, capacity;
    bool out_of_memory;
};

bool planner_analyse(const struct snippet *snippet, const struct core_model *model,
                     struct analysis *out, struct error *err)
{
    struct flow_program program;

    out->snippet = snippet;
    out->init = (struct decoding){0};
    out->fpu_registers = (struct register_set){0};
    if (!decode_code(&snippet->code, &out->code, err))
        return false;
    if (!decode_code(&snippet->init, &out->init, err))
        return error_set(err, err->code, "in init, %s", err->message);

    out->code_home = home_choose(&out->code, CODE_HOME_ADDRESS);
    out->init_home = home_choose(&out->init, CODE_HOME_ADDRESS + INIT_HOME_DISTANCE);
    out->code_home.fixed = out->init_home.fixed = snippet->controls.code_address != 0;
    out->facts = facts_gather(&out->init, &out->code);
    if (snippet->call)
        out->facts.instruction_count = 0;
    if (!flow_prepare(&out->init_home, &out->code_home, &out->facts, &program))
        return error_out_of_memory(err);
    out->start_count = start_choose(snippet, &program, &out->facts, model->l1d_ways, out->starts);
    free(program.steps);
    return fpu_choose(snippet, &out->facts, &out->fpu, &out->fpu_registers, err);
}

void planner_free_analysis(struct analysis *analysis)
{
    decode_free(&analysis->code);
    decode_free(&analysis->init);
    registers_free(&analysis->fpu_registers);
}

static void append(struct builder *builder, const void *bytes, size_t size)
{
    if (builder->size + size > builder->capacity && !builder->out_of_memory) {
        builder->capacity = 2 * (builder->size + size) + PAGE_BYTES;
        uint8_t *const grown = realloc(builder->data, builder->capacity);
        builder->out_of_memory = !grown;
        builder->data = grown ? grown : builder->data;
    }
    if (builder->out_of_memory || !size)
        return;
    memcpy(builder->data + builder->size, bytes, size);
    builder->size += size;
}

/* Starts an array. The padding is written too, since the child must see nothing of our heap. */
static struct span begin_span(struct builder *builder, size_t alignment)
{
    static const uint8_t zeroes[LINE_BYTES];

    append(builder, zeroes, -builder->size % alignment);
    return (struct span){(uint32_t)builder->size, 0};
}

static void append_item(struct builder *builder, struct span *span, const void *item, size_t size)
{
    append(builder, item, size);
    span->count++;
}

static struct plan_code append_code(struct builder *builder, const struct home *home,
                                    const struct call *call)
{
    static const uint8_t ud2[] = {0x0f, 0x0b};
    const struct bytes *const bytes = home->decoding->code;
    struct plan_code code = {.bytes = {(uint32_t)builder->size, (uint32_t)bytes->size}};
    struct instruction instruction = {0};

    append(builder, bytes->data, bytes->size);
    code.fixups = begin_span(builder, sizeof(uint64_t));
    while (decode_next(home->decoding, &instruction) && !builder->out_of_memory) {
        const uint32_t end = instruction.offset + instruction.length;
        struct fixup fixup = {instruction.offset + instruction.info.raw.disp.offset, end, 0};

        if (home_target(home, &instruction, &fixup.target))
            append_item(builder, &code.fixups, &fixup, sizeof fixup);
        if (call && instruction.info.mnemonic == ZYDIS_MNEMONIC_CALL)
            append_item(builder, &code.fixups, &(struct fixup){end - 4, end, call->target},
                        sizeof fixup);
        /* Seccomp would stop it too, but sysenter forgets where it came from, and the kernel
         * answers its two uprobe calls without asking the filter. */
        if (instruction.reachable && decode_is_system_call(bytes, &instruction))
            memcpy(builder->data + code.bytes.offset + end - sizeof ud2, ud2, sizeof ud2);
    }
    return code;
}

static struct overlay make_overlay(struct builder *builder, uint64_t address, uint64_t size,
                                   const uint8_t *pattern, size_t pattern_size)
{
    const struct span span = {(uint32_t)builder->size, (uint32_t)pattern_size};
    uint8_t wrapped[LINE_BYTES];

    for (size_t i = 0; i < LINE_BYTES; i++)
        wrapped[i] = pattern[i % pattern_size];
    append(builder, pattern, pattern_size);
    append(builder, wrapped, MIN_OF(size, LINE_BYTES));
    return (struct overlay){address, size, 0, span};
}

static int by_address(const void *a, const void *b)
{
    const struct overlay *const first = a, *const second = b;

    return (first->address > second->address) - (first->address < second->address);
}

/* Of regions that are one memory, the lowest is mapped first, and the others are made its views. */
static uint64_t lowest_alias(const struct memory_map *map, const struct memory_region *region)
{
    uint64_t lowest = region->address;

    for (size_t i = 0; i < map->count; i++)
        if (map->regions[i].backing == region->backing)
            lowest = MIN_OF(lowest, map->regions[i].address);
    return lowest == region->address ? 0 : lowest;
}

static bool overlaps_any(const struct overlay *overlays, size_t count, uint64_t address,
                         uint64_t size)
{
    for (size_t i = 0; i < count; i++)
        if (address < overlays[i].address + overlays[i].size &&
            overlays[i].address < address + size)
            return true;
    return false;
}

/* The job's memory, and the data within its code, which is read and written at the code's home. */
static size_t make_job_overlays(struct builder *builder, const struct analysis *analysis,
                                struct overlay *out)
{
    const struct memory_map *const map = &analysis->snippet->memory;
    const struct home *const homes[] = {&analysis->code_home, &analysis->init_home};
    size_t count = 0;

    for (; count < map->count; count++) {
        const struct memory_region *const region = &map->regions[count];
        out[count] = make_overlay(builder, region->address, region->size, region->fill.data,
                                  region->fill.size);
        out[count].same_as = lowest_alias(map, region);
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        const struct bytes *const code = homes[i]->decoding->code;
        if (homes[i]->decoding->has_data && !homes[i]->fixed &&
            !overlaps_any(out, count, homes[i]->address, code->size))
            out[count++] =
                make_overlay(builder, homes[i]->address, code->size, code->data, code->size);
    }
    return count;
}

static struct span append_overlays(struct builder *builder, struct overlay *overlays, size_t count)
{
    struct span span = begin_span(builder, sizeof(uint64_t));

    qsort(overlays, count, sizeof *overlays, by_address);
    append(builder, overlays, count * sizeof *overlays);
    span.count = (uint32_t)count;
    return span;
}

static void append_starts(struct builder *builder, const struct analysis *analysis)
{
    struct plan *const head = &builder->head;
    struct overlay job[LIMIT_MEMORY_REGIONS + 2], slots[MAX_SLOTS];
    const size_t job_count = make_job_overlays(builder, analysis, job);

    head->job_memory = append_overlays(builder, job, job_count);
    head->start_count = analysis->start_count;
    for (uint32_t i = 0; i < analysis->start_count; i++) {
        const struct start *const start = &analysis->starts[i];

        for (uint32_t k = 0; k < start->slot_count; k++) {
            const struct slot *const slot = &start->slots[k];
            slots[k] =
                make_overlay(builder, slot->address, slot->size, slot->pattern, slot->pattern_size);
        }
        head->starts[i].state = start->state;
        head->starts[i].fill = start->fill;
        head->starts[i].walk_pages = start->walk_pages;
        head->starts[i].slots = append_overlays(builder, slots, start->slot_count);
    }
}

static void append_mappings(struct builder *builder, const struct snippet *snippet)
{
    uint64_t bytes_address = SANDBOX_SHARED_ADDRESS + builder->size;

    for (size_t i = 0; i < snippet->mapping_count; i++)
        append(builder, snippet->mappings[i].bytes.data, snippet->mappings[i].bytes.size);
    builder->head.mappings = begin_span(builder, sizeof(uint64_t));
    for (size_t i = 0; i < snippet->mapping_count; i++) {
        const struct mapping *const given = &snippet->mappings[i];
        struct mapping mapping;

        memset(&mapping, 0, sizeof mapping);
        mapping.address = given->address;
        mapping.size = given->size;
        mapping.access = given->access;
        mapping.bytes = (struct bytes){(uint8_t *)bytes_address, given->bytes.size};
        mapping.repeats = given->repeats;
        mapping.random = given->random;
        append_item(builder, &builder->head.mappings, &mapping, sizeof mapping);
        bytes_address += given->bytes.size;
    }
}

static void append_refills(struct builder *builder, const struct snippet *snippet)
{
    builder->head.refills = begin_span(builder, sizeof(uint64_t));
    for (size_t i = 0; i < snippet->refill_count; i++) {
        struct refill refill = {snippet->refills[i], 0};

        while (!address_within(refill.part.address, snippet->mappings[refill.mapping].address,
                               snippet->mappings[refill.mapping].size))
            refill.mapping++;
        append_item(builder, &builder->head.refills, &refill, sizeof refill);
    }
}

/* Returns their size together. */
static uint32_t append_read_ranges(struct builder *builder, const struct plan_setting *setting)
{
    uint64_t size = 0;

    builder->head.once = setting->once;
    builder->head.stand_in = setting->stand_in;
    builder->head.read_ranges = begin_span(builder, sizeof(uint64_t));
    for (size_t i = 0; i < setting->read_range_count; i++) {
        append_item(builder, &builder->head.read_ranges, &setting->read_ranges[i],
                    sizeof setting->read_ranges[i]);
        size += setting->read_ranges[i].size;
    }
    return (uint32_t)size;
}

static uint32_t choose_unroll(const struct analysis *analysis, const struct core_model *model,
                              bool looped)
{
    const uint32_t bytes = (uint32_t)analysis->snippet->code.size;
    const uint32_t counted = analysis->facts.instruction_count;
    const uint32_t instructions = counted ? counted : bytes / 4 + 1;
    /* With no loop, a pass has only its copies to make it long. */
    const uint32_t stretch = looped ? 2 : 3;

    if (analysis->snippet->call)
        return CALL_COPIES;
    const uint32_t copies = MIN_OF(model->body_instructions * stretch / 2 / instructions,
                                   BODY_BYTES * stretch / 2 / bytes);
    const uint32_t branches = analysis->facts.branch_count;
    return layout_round_copies(branches ? MIN_OF(copies, BODY_BRANCHES * stretch / 2 / branches)
                                        : copies);
}

static bool check_range(const char *what, uint64_t address, uint64_t size, struct error *err)
{
    if (address < SANDBOX_END_ADDRESS && SANDBOX_IMAGE_ADDRESS < address + size)
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s at 0x%" PRIx64 " lies in the range that the harness keeps for itself, "
                         "0x%llx to 0x%llx; choose another address",
                         what, address, SANDBOX_IMAGE_ADDRESS, SANDBOX_END_ADDRESS);
    return true;
}

static bool place_code(struct plan *head, const struct snippet *snippet, struct error *err)
{
    const struct job_controls *const controls = &snippet->controls;
    const uint64_t capacity = layout_capacity(snippet->code.size, snippet->init.size, head->unroll,
                                              controls->alignment_offset);
    const uint64_t size = capacity + PAGE_BYTES;

    if (capacity > MAX_CODE_CAPACITY)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "the copies of the code would take %" PRIu64 " MiB, and the limit is %d; "
                         "lower unroll",
                         capacity >> 20, MAX_CODE_CAPACITY >> 20);
    head->code_capacity = (uint32_t)capacity;
    head->code_address = snippet->call            ? IMAGE_CALLER_ADDRESS
                         : controls->code_address ? controls->code_address
                                                  : DEFAULT_CODE_ADDRESS;
    head->fixed_code_address = controls->code_address || controls->alignment_offset >= LINE_BYTES;
    head->alignment_offset = controls->alignment_offset;
    if (controls->code_address && !check_range("the code", head->code_address, size, err))
        return false;
    for (size_t i = 0; i < snippet->memory.count; i++) {
        const struct memory_region *const region = &snippet->memory.regions[i];
        if (!check_range("the memory", region->address, region->size, err))
            return false;
        if (region->address < head->code_address + size &&
            head->code_address < region->address + region->size)
            return error_set(err, ERROR_UNSUPPORTED,
                             "the memory at 0x%" PRIx64 " overlaps the copies of the code, which "
                             "take 0x%" PRIx64 " to 0x%" PRIx64 "; move one, or lower unroll",
                             region->address, head->code_address, head->code_address + size);
    }
    return true;
}

static bool has_much_memory(const struct memory_map *map)
{
    uint64_t size = 0;

    for (size_t i = 0; i < map->count; i++)
        size += map->regions[i].size;
    return size > SMALLEST_L1D_BYTES;
}

static void describe_run(struct plan *head, const struct analysis *analysis,
                         const struct plan_setting *setting, bool looped)
{
    const struct snippet *const snippet = analysis->snippet;
    const struct job_controls *const controls = &snippet->controls;
    const struct facts *const facts = &analysis->facts;

    head->keeps_flags = facts->reads_old_flags;
    head->has_loads = facts->reads_memory;
    head->bypasses_caches = snippet->call ? snippet->call->bypasses_caches : facts->bypasses_caches;
    head->may_be_learned =
        !snippet->call && (facts->chooses_branches || has_much_memory(&snippet->memory));
    head->restores_memory = facts->writes_memory && facts->reads_memory;
    head->moves_segments = facts->moves_segments && getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
    head->fpu_components = analysis->fpu.components;
    fpu_write_ones(&head->float_fill, sizeof head->float_fill, fpu_float_bytes(facts));
    head->fixed_memory = snippet->fixed_memory;
    head->has_scratch = snippet->scratch_in_rdi;

    head->is_call = snippet->call != NULL;
    head->lead_in = snippet->lead_in;

    head->looped = looped && !snippet->refill_count;
    head->fixed_unroll = controls->unroll != 0;
    head->unroll =
        controls->unroll ? controls->unroll : choose_unroll(analysis, &setting->model, looped);
    head->fixed_loops = looped ? controls->loops : 1;
    head->max_repetitions = analysis->fpu.max_repetitions;

    head->fixed_samples = controls->samples;
    head->aggregate = controls->aggregate;
    head->fixed_precision = controls->precision > 0;
    head->precision = head->fixed_precision ? (float)controls->precision : DEFAULT_PRECISION;
    head->probe_limit = setting->probe_limit;
    head->ticks_per_ms = setting->ticks_per_ms;
    head->timeout_ms = controls->timeout_ms;
}

static struct span reserve(struct plan *head, uint32_t count, size_t item_size)
{
    const struct span span = {(uint32_t)ROUND_UP(head->shared_size, LINE_BYTES), count};

    head->shared_size = span.offset + count * item_size;
    return span;
}

struct plan *planner_build(const struct analysis *analysis, const struct plan_setting *setting,
                           const struct plan_events *events, bool looped, size_t *size,
                           struct error *err)
{
    struct builder builder;
    struct plan *const head = &builder.head;

    memset(&builder, 0, sizeof builder);
    describe_run(head, analysis, setting, looped);
    if (!place_code(head, analysis->snippet, err))
        return NULL;

    append(&builder, head, sizeof *head);
    head->code = append_code(&builder, &analysis->code_home, analysis->snippet->call);
    head->init = append_code(&builder, &analysis->init_home, NULL);
    append_mappings(&builder, analysis->snippet);
    append_refills(&builder, analysis->snippet);
    const uint32_t read_size = append_read_ranges(&builder, setting);
    append_starts(&builder, analysis);
    head->events = begin_span(&builder, sizeof(uint64_t));
    for (uint32_t i = 0; i < events->count; i++)
        append_item(&builder, &head->events, &events->items[i]->attr,
                    sizeof events->items[i]->attr);
    head->has_clock = events->has_clock;
    head->first_job_event = events->first_job_event;
    head->group_limit = events->group_limit;
    head->fpu_image = begin_span(&builder, LINE_BYTES);
    head->fpu_image.count = analysis->fpu.image_size;
    append(&builder, analysis->fpu.image, analysis->fpu.image_size);
    if (builder.out_of_memory) {
        free(builder.data);
        error_out_of_memory(err);
        return NULL;
    }

    head->shared_size = *size = builder.size;
    head->report = reserve(head, 1, sizeof(struct report));
    head->counts = reserve(head, events->count, sizeof(struct count));
    head->samples = reserve(head, head->fixed_samples ? head->fixed_samples : SAMPLES_WITHIN_BUDGET,
                            sizeof(struct sample));
    head->pages = reserve(head, LIMIT_MAPPED_PAGES, sizeof(uint64_t));
    head->read_bytes = reserve(head, read_size, 1);
    head->shared_size = ROUND_UP(head->shared_size, PAGE_BYTES);
    head->bodies = reserve(head, head->code_capacity, 1);
    return memcpy(builder.data, head, sizeof *head);
}
