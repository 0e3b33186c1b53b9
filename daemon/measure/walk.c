#include "daemon/measure/walk.h"

#include "proto/macros.h"

enum {
    MAX_PAGES = 44, /* so that the first-level TLB holds them too */
    MAX_WAYS = 16,
};

struct cache {
    uint32_t free_ways;
    uint64_t lines[PAGE_LINES][MAX_WAYS];
    uint32_t line_counts[PAGE_LINES];
    uint64_t pages[MAX_PAGES];
    uint32_t page_count;
};

/* Adds item unless it is there. False if there is no room for it. */
static bool hold(uint64_t *items, uint32_t *count, uint32_t capacity, uint64_t item)
{
    for (uint32_t i = *count; i-- > 0;)
        if (items[i] == item)
            return true;
    if (*count == capacity)
        return false;
    items[(*count)++] = item;
    return true;
}

static bool touch(struct cache *cache, uint64_t address)
{
    const uint64_t line = address / LINE_BYTES, set = line % PAGE_LINES;

    return hold(cache->lines[set], &cache->line_counts[set], cache->free_ways, line) &&
           hold(cache->pages, &cache->page_count, MAX_PAGES, address / PAGE_BYTES);
}

uint32_t walk_page_budget(const struct flow *flow, uint32_t free_ways)
{
    struct cache cache = {.free_ways = MIN_OF(free_ways, MAX_WAYS)};
    uint32_t first_pages = 0;
    bool sparse = false;

    for (uint32_t i = 0; i < flow->access_count; i++)
        sparse |=
            flow->accesses[i].stride + LINE_BYTES > 2ULL * LINE_BYTES; /* in either direction */
    if (!sparse || flow->has_unknown_access)
        return free_ways;

    for (uint64_t repetition = 0; repetition < (uint64_t)PAGE_LINES * MAX_WAYS; repetition++) {
        for (uint32_t i = 0; i < flow->access_count; i++) {
            const struct access *const access = &flow->accesses[i];
            const uint64_t address = access->address + access->stride * repetition;

            if ((access->stride || !repetition) && !touch(&cache, address))
                return MAX_OF(repetition ? cache.page_count - first_pages : 0, free_ways + 1) - 1;
        }
        if (!repetition)
            first_pages = cache.page_count;
    }
    return free_ways;
}
