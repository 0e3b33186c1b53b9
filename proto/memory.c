#include "proto/memory.h"

#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/number.h"

static bool check_range(uint64_t address, uint64_t size, struct error *err)
{
    if (address < LIMIT_LOWEST_ADDRESS || address >= LIMIT_ADDRESS_END ||
        size > LIMIT_ADDRESS_END - address)
        return error_set(err, ERROR_INVALID,
                         "nothing can be mapped at 0x%lx; stay between 0x%llx and 0x%llx", address,
                         LIMIT_LOWEST_ADDRESS, LIMIT_ADDRESS_END);
    return true;
}

bool memory_check_code_address(uint64_t address, struct error *err)
{
    if (address % MEMORY_PAGE_BYTES)
        return error_set(err, ERROR_INVALID,
                         "0x%lx is not a multiple of 0x1000; alignment_offset moves code within "
                         "its page",
                         address);
    return check_range(address, MEMORY_PAGE_BYTES, err);
}

bool memory_map_add(struct memory_map *map, const struct memory_region *region, struct error *err)
{
    uint64_t total = region->size;

    if (!check_range(region->address, region->size, err))
        return false;
    for (size_t i = 0; i < map->count; i++) {
        const struct memory_region *const other = &map->regions[i];

        if (region->address < other->address + other->size &&
            other->address < region->address + region->size)
            return error_set(err, ERROR_INVALID,
                             "the %lu bytes at 0x%lx overlap the %lu bytes at 0x%lx; move one",
                             region->size, region->address, other->size, other->address);
        total += other->size;
    }
    if (map->count == LIMIT_MEMORY_REGIONS || total > LIMIT_MEMORY_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a job has at most %d regions and %d MiB of memory",
                         LIMIT_MEMORY_REGIONS, LIMIT_MEMORY_BYTES >> 20);
    struct memory_region *const regions =
        reallocarray(map->regions, map->count + 1, sizeof *regions);
    if (!regions)
        return error_out_of_memory(err);
    map->regions = regions;
    regions[map->count] = *region;
    if (!bytes_copy(&regions[map->count].fill, region->fill.data, region->fill.size))
        return error_out_of_memory(err);
    map->count++;
    return true;
}

static bool read_fill(const json_t *json, struct memory_region *region, struct error *err)
{
    const char *const text = json && !json_is_null(json) ? json_string_value(json) : "00";

    if (text && !hex_parse_bytes(text, &region->fill, err))
        return false;
    if (!region->fill.size)
        return error_set(err, ERROR_INVALID, "give a string of hex bytes such as \"a5\"");
    if (region->fill.size > region->size)
        return error_set(err, ERROR_INVALID, "its %zu bytes do not fit in a size of %lu",
                         region->fill.size, region->size);
    return true;
}

/* The caller frees the fill, after a failure too. */
static bool read_region(json_t *json, size_t index, struct memory_region *out, struct error *err)
{
    struct number address;
    uint32_t size;
    const char *key;
    const json_t *value;

    if (!json_is_object(json)) {
        error_set(err, ERROR_INVALID, "give an object with address, size and fill");
        return error_locate(err, "/memory/%zu", index);
    }
    json_object_foreach (json, key, value) {
        if (strcmp(key, "address") != 0 && strcmp(key, "size") != 0 && strcmp(key, "fill") != 0) {
            char region[32];

            snprintf(region, sizeof region, "/memory/%zu", index);
            error_set(err, ERROR_INVALID, "unknown field; a region has address, size and fill");
            return error_locate_member(err, region, key);
        }
    }
    if (!number_from_json(json_object_get(json, "address"), &address, err) ||
        !number_to_address(&address, &out->address, err))
        return error_locate(err, "/memory/%zu/address", index);
    if (!number_bounded(json_object_get(json, "size"), 1, LIMIT_MEMORY_BYTES, &size, err))
        return error_locate(err, "/memory/%zu/size", index);
    out->size = size;
    return read_fill(json_object_get(json, "fill"), out, err) ||
           error_locate(err, "/memory/%zu/fill", index);
}

bool memory_map_parse(const json_t *list, struct memory_map *map, struct error *err)
{
    bool ok = true;

    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        struct memory_region region = {.backing = (uint32_t)map->count};

        ok = read_region(json_array_get(list, i), i, &region, err) &&
             (memory_map_add(map, &region, err) || error_locate(err, "/memory/%zu", i));
        free(region.fill.data);
    }
    return ok;
}

void memory_map_free(struct memory_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        free(map->regions[i].fill.data);
    free(map->regions);
    *map = (struct memory_map){0};
}
