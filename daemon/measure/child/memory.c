/* Starting contents are computed, never copied: a second copy would push the first out of L1D. */
#include "daemon/measure/child/memory.h"

#include <string.h>

#include "daemon/measure/address_map.h"
#include "daemon/measure/child/child.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/limits.h"
#include "proto/macros.h"

enum {
    MAX_PAGES = LIMIT_MEMORY_BYTES / PAGE_BYTES +
                2 * (LIMIT_MEMORY_REGIONS + LIMIT_CODE_BYTES / PAGE_BYTES + 1) + LIMIT_MAPPED_PAGES,
    LINE_SLOTS = LINE_BYTES / sizeof(uint64_t),
};

struct page {
    uint64_t address;
    uint64_t changed_lines, overlaid_lines; /* a bit each */
    struct page *next_changed;
    const struct overlay *first_overlay, *end_overlay;
    enum page_fill fill;
};

static struct {
    const struct plan_start *start;
    uint32_t page_count, job_page_count; /* the job's own come first */
    uint32_t walked_pages;
    uint64_t walk_limit_from;
    struct page *changed;
} memory;

PLACED(huge) static struct page pages[MAX_PAGES];

static void lay_over(const struct overlay *overlay, uint64_t line_address, uint8_t *line)
{
    const uint64_t from = MAX_OF(overlay->address, line_address);
    const uint64_t to = MIN_OF(overlay->address + overlay->size, line_address + LINE_BYTES);

    if (from >= to)
        return;
    const uint8_t *const bytes = PLAN_ARRAY(child.plan, const uint8_t, overlay->pattern) +
                                 (uint32_t)(from - overlay->address) % overlay->pattern.count;
    if (to - from == LINE_BYTES)
        __builtin_memcpy(line, bytes, LINE_BYTES);
    else
        for (uint64_t i = 0; i < to - from; i++)
            line[from - line_address + i] = bytes[i];
}

typedef uint64_t slot_pair __attribute__((vector_size(16), may_alias));

/* Writes the starting contents of the page's chosen lines to the same lines of out. Restoring is
 * most of the time between two short passes, hence the vectors. */
static void write_lines(const struct page *page, uint64_t lines, uint64_t out)
{
    const bool pointers = page->fill == FILL_POINTERS;
    const uint64_t first = address_slot_pointer(page->address);
    const uint64_t varying = pointers ? POOL_BYTES - 1 : 0;
    const uint64_t fixed = pointers                    ? POOL_ADDRESS
                           : page->fill == FILL_FLOATS ? child.plan->float_fill
                                                       : 0;

    for (uint64_t rest = lines; rest; rest &= rest - 1) {
        const uint64_t line = (uint64_t)__builtin_ctzll(rest);
        const slot_pair start = (slot_pair){0, POOL_STEP} + (first + line * LINE_SLOTS * POOL_STEP);
        slot_pair *const pairs = (slot_pair *)(out + line * LINE_BYTES);

#pragma GCC unroll 4
        for (uint64_t i = 0; i < LINE_SLOTS / 2; i++)
            pairs[i] = ((start + 2 * i * POOL_STEP) & varying) | fixed;
    }
    for (uint64_t rest = lines & page->overlaid_lines; rest; rest &= rest - 1) {
        const uint64_t offset = (uint64_t)__builtin_ctzll(rest) * LINE_BYTES;

        for (const struct overlay *overlay = page->first_overlay; overlay < page->end_overlay;
             overlay++)
            lay_over(overlay, page->address + offset, (uint8_t *)(out + offset));
    }
}

static uint64_t lines_under(const struct overlay *overlay, uint64_t page_address)
{
    const uint64_t from = MAX_OF(overlay->address, page_address) - page_address;
    const uint64_t to = MIN_OF(overlay->address + overlay->size - page_address, PAGE_BYTES);

    return ~0ULL << from / LINE_BYTES & ~0ULL >> (PAGE_BYTES - to) / LINE_BYTES;
}

static void add_page(uint64_t address, enum page_fill fill, struct span overlays)
{
    struct page *const page = &pages[memory.page_count++];
    const struct overlay *first = PLAN_ARRAY(child.plan, const struct overlay, overlays);
    const struct overlay *const all_end = first + overlays.count;

    while (first < all_end && first->address + first->size <= address)
        first++;
    const struct overlay *end = first;
    uint64_t overlaid = 0;
    for (; end < all_end && end->address < address + PAGE_BYTES; end++)
        overlaid |= lines_under(end, address);
    *page = (struct page){address, .overlaid_lines = overlaid, .first_overlay = first,
                          .end_overlay = end, .fill = fill};
    write_lines(page, ~0ULL, address);
}

static const struct overlay *job_overlay(uint32_t index)
{
    return &PLAN_ARRAY(child.plan, const struct overlay, child.plan->job_memory)[index];
}

static bool is_aliased(const struct overlay *overlay)
{
    for (uint32_t i = 0; i < child.plan->job_memory.count; i++)
        if (job_overlay(i)->same_as == overlay->address)
            return true;
    return false;
}

static void map_job_memory(const struct overlay *overlay, uint64_t from, uint64_t to)
{
    const int sharing = is_aliased(overlay) ? MAP_SHARED : MAP_PRIVATE;
    int64_t status = SYS(mmap, from, to - from, PROT_READ | PROT_WRITE,
                         (CONFINE_MMAP_FLAGS & ~MAP_PRIVATE) | sharing, -1);

    /* The mmap has shown that the range is free; mremap would replace anything. */
    if (status >= 0 && overlay->same_as)
        status = SYS(mremap, overlay->same_as, 0, to - from, MREMAP_MAYMOVE | MREMAP_FIXED, from);
    if (status < 0)
        child_fail_setup(SETUP_MEMORY, status);
    for (uint64_t address = from; address < to; address += PAGE_BYTES)
        add_page(address, FILL_ZEROES, child.plan->job_memory);
}

uint64_t memory_set_up(void)
{
    uint64_t mapped_up_to = 0;

    for (uint32_t i = 0; i < child.plan->job_memory.count; i++) {
        const struct overlay *const overlay = job_overlay(i);
        const uint64_t from = MAX_OF(ROUND_DOWN(overlay->address, PAGE_BYTES), mapped_up_to);

        mapped_up_to = ROUND_UP(overlay->address + overlay->size, PAGE_BYTES);
        if (from < mapped_up_to)
            map_job_memory(overlay, from, mapped_up_to);
    }
    memory.job_page_count = memory.page_count;
    return (uint64_t)memory.page_count * PAGE_BYTES;
}

void memory_use_start(const struct plan_start *start)
{
    memory_restore();
    for (struct page *page = memory.changed; page; page = page->next_changed)
        page->changed_lines = 0;
    memory.changed = NULL;
    while (memory.page_count > memory.job_page_count)
        SYS(munmap, pages[--memory.page_count].address, PAGE_BYTES);
    child.report->page_count = 0;
    memory.walked_pages = 0;
    memory.start = start;
}

void memory_limit_walk(uint64_t repetition)
{
    memory.walk_limit_from = repetition;
}

bool memory_may_walk(void)
{
    return memory.walked_pages || memory.job_page_count;
}

static enum page_refusal check_page(uint64_t address)
{
    const struct plan *const plan = child.plan;

    if (address < LIMIT_LOWEST_ADDRESS || address >= LIMIT_ADDRESS_END ||
        address_within(address, SANDBOX_IMAGE_ADDRESS, SANDBOX_END_ADDRESS - SANDBOX_IMAGE_ADDRESS))
        return REFUSAL_UNMAPPABLE;
    if (plan->fixed_memory && !address_within(address, STACK_ADDRESS, STACK_BYTES) &&
        !(plan->has_scratch && address_within(address, SCRATCH_ADDRESS, SCRATCH_BYTES)))
        return REFUSAL_FIXED_MEMORY;
    return memory.page_count - memory.job_page_count >= LIMIT_MAPPED_PAGES ? REFUSAL_PAGE_LIMIT
                                                                           : REFUSAL_NONE;
}

enum page_refusal memory_map_page(uint64_t address, uint64_t repetition)
{
    const struct plan *const plan = child.plan;
    const uint64_t page = ROUND_DOWN(address, PAGE_BYTES);
    const enum page_refusal refusal = check_page(page);

    if (refusal != REFUSAL_NONE)
        return refusal;

    if (repetition > 0 && !address_within(page, POOL_ADDRESS, POOL_BYTES)) {
        if (repetition >= memory.walk_limit_from && memory.walked_pages >= memory.start->walk_pages)
            return REFUSAL_WALK;
        memory.walked_pages++;
    }
    if (SYS(mmap, page, PAGE_BYTES, PROT_READ | PROT_WRITE, CONFINE_MMAP_FLAGS, -1) < 0)
        return REFUSAL_PAGE_LIMIT;
    add_page(page, address_fill(page, memory.start->fill), memory.start->slots);
    PLAN_ARRAY(plan, uint64_t, plan->pages)[child.report->page_count++] = page;
    return REFUSAL_NONE;
}

static uint64_t differing_lines(const struct page *page)
{
    _Alignas(LINE_BYTES) slot_pair expected[PAGE_LINES][LINE_SLOTS / 2];
    const slot_pair *actual = (const slot_pair *)page->address;
    uint64_t lines = 0;

    write_lines(page, ~0ULL, (uintptr_t)expected);
    for (uint64_t line = 0; line < PAGE_LINES; line++) {
        slot_pair difference = {0};

#pragma GCC unroll 4
        for (uint64_t i = 0; i < LINE_SLOTS / 2; i++)
            difference |= expected[line][i] ^ *actual++;
        lines |= (uint64_t)((difference[0] | difference[1]) != 0) << line;
    }
    return lines;
}

bool memory_find_changes(void)
{
    bool found = false;

    for (uint32_t i = 0; child.plan->restores_memory && i < memory.page_count; i++) {
        struct page *const page = &pages[i];
        const uint64_t fresh = differing_lines(page) & ~page->changed_lines;

        if (fresh && !page->changed_lines) {
            page->next_changed = memory.changed;
            memory.changed = page;
        }
        page->changed_lines |= fresh;
        found |= fresh != 0;
    }
    return found;
}

void memory_restore(void)
{
    for (const struct page *page = memory.changed; page; page = page->next_changed)
        write_lines(page, page->changed_lines, page->address);
}
