#include "daemon/measure/child/mappings.h"

#include <string.h>

#include "daemon/measure/child/child.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/macros.h"

static const struct mapping *mapping_at(uint32_t index)
{
    return &PLAN_ARRAY(child.plan, const struct mapping, child.plan->mappings)[index];
}

static const struct refill *refill_at(uint32_t index)
{
    return &PLAN_ARRAY(child.plan, const struct refill, child.plan->refills)[index];
}

static void write_whole(const struct mapping *mapping)
{
    mapping_write(mapping, (struct address_range){mapping->address, mapping->size}, 0,
                  (uint8_t *)mapping->address);
}

/* A second, writable view would do without this, but on AMD's cores a line that was last touched
 * through another address misses L1D. */
static bool must_stay_writable(uint32_t index)
{
    for (uint32_t i = 0; i < child.plan->refills.count; i++)
        if (refill_at(i)->mapping == index)
            return true;
    return mapping_at(index)->access == MAPPING_WRITE;
}

static uint64_t map(uint32_t index)
{
    const struct mapping *const mapping = mapping_at(index);
    const uint64_t from = ROUND_DOWN(mapping->address, PAGE_BYTES);
    const uint64_t size = ROUND_UP(mapping->address + mapping->size, PAGE_BYTES) - from;
    const bool full =
        mapping->repeats || mapping->random.bytes || mapping->bytes.size == mapping->size;

    int64_t status = SYS(mmap, from, size, PROT_READ | PROT_WRITE,
                         CONFINE_MMAP_FLAGS & ~(full ? 0 : MAP_POPULATE), -1);
    if (status >= 0)
        write_whole(mapping);
    if (status >= 0 && !must_stay_writable(index))
        status = SYS(mprotect, from, size,
                     PROT_READ | (mapping->access == MAPPING_EXECUTE ? PROT_EXEC : 0));
    if (status < 0)
        child_fail_setup(SETUP_MEMORY, status);
    return size;
}

uint64_t mappings_set_up(void)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < child.plan->mappings.count; i++)
        size += map(i);
    return size;
}

void mappings_reset(void)
{
    for (uint32_t i = 0; i < child.plan->mappings.count; i++) {
        const struct mapping *const mapping = mapping_at(i);

        if (mapping->access == MAPPING_WRITE) {
            memset((void *)mapping->address, 0, mapping->size);
            write_whole(mapping);
        }
    }
}

void mappings_refill(bool will_be_used)
{
    static uint64_t round;

    for (uint32_t i = 0; i < child.plan->refills.count; i++) {
        const struct refill *const refill = refill_at(i);

        mapping_write(mapping_at((uint32_t)refill->mapping), refill->part, round,
                      (uint8_t *)refill->part.address);
    }
    round += will_be_used;
}

void mappings_read_back(void)
{
    const struct plan *const plan = child.plan;
    const struct address_range *const ranges =
        PLAN_ARRAY(plan, const struct address_range, plan->read_ranges);
    uint8_t *out = PLAN_ARRAY(plan, uint8_t, plan->read_bytes);

    for (uint32_t i = 0; i < plan->read_ranges.count; i++) {
        memcpy(out, (const void *)ranges[i].address, ranges[i].size);
        out += ranges[i].size;
    }
}
