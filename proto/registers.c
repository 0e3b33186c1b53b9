#include "proto/registers.h"

#include <ctype.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/macros.h"

/* Status flags and DF, and the bits that a debugger shows set but that change nothing here. */
enum { FLAGS_ALLOWED = 0x210ed7, MXCSR_ALLOWED = 0xffff };

/* Registers of one class and size: first those with names, then prefix, number and suffix. */
struct family {
    enum register_class class;
    uint8_t size, count;
    bool high_byte;
    const char *prefix, *suffix;
    const char *names[8];
};

/* Of two families with one class and size, the first gives a register its name in results. */
static const struct family families[] = {
    {REGISTER_GENERAL,
     8,
     16,
     false,
     "r",
     "",
     {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"}},
    {REGISTER_GENERAL,
     4,
     16,
     false,
     "r",
     "d",
     {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"}},
    {REGISTER_GENERAL, 2, 16, false, "r", "w", {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"}},
    {REGISTER_GENERAL,
     1,
     16,
     false,
     "r",
     "b",
     {"al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil"}},
    {REGISTER_GENERAL, 1, 4, true, .names = {"ah", "ch", "dh", "bh"}},
    {REGISTER_VECTOR, 16, 32, .prefix = "xmm", .suffix = ""},
    {REGISTER_VECTOR, 32, 32, .prefix = "ymm", .suffix = ""},
    {REGISTER_VECTOR, 64, 32, .prefix = "zmm", .suffix = ""},
    {REGISTER_MASK, 8, 8, .prefix = "k", .suffix = ""},
    {REGISTER_MMX, 8, 8, .prefix = "mm", .suffix = ""},
    {REGISTER_X87, 10, 8, .prefix = "st", .suffix = ""},
    {REGISTER_X87, 10, 8, .prefix = "st(", .suffix = ")"},
    {REGISTER_FLAGS, 8, 1, .names = {"rflags"}},
    {REGISTER_FLAGS, 4, 1, .names = {"eflags"}},
    {REGISTER_FLAGS, 2, 1, .names = {"flags"}},
    {REGISTER_MXCSR, 4, 1, .names = {"mxcsr"}},
    {REGISTER_SEGMENT_BASE, 8, 2, .names = {"fs_base", "gs_base"}},
};

/* The register's index in the family, or -1. */
static int family_index(const struct family *family, const char *name)
{
    size_t named = 0;

    for (; named < COUNT_OF(family->names) && family->names[named]; named++)
        if (!strcasecmp(name, family->names[named]))
            return (int)named;
    if (!family->prefix || strncasecmp(name, family->prefix, strlen(family->prefix)) != 0)
        return -1;
    const char *const digits = name + strlen(family->prefix);
    char *end;
    const unsigned long index = strtoul(digits, &end, 10);
    const bool matches = isdigit((unsigned char)*digits) && !strcasecmp(end, family->suffix);

    return matches && index >= named && index < family->count ? (int)index : -1;
}

static const struct family *find_family(const char *name, struct register_value *out,
                                        struct error *err)
{
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        const int index = family_index(family, name + (*name == '%'));

        if (index >= 0) {
            *out = (struct register_value){family->class, (uint8_t)index, family->size, {0}};
            return family;
        }
    }
    error_set(err, ERROR_INVALID,
              "\"%.24s\" is not a register that takes a value; use rax to r15 or their parts, "
              "rflags, mxcsr, st0-7, mm0-7, xmm/ymm/zmm0-31, k0-7, fs_base or gs_base",
              name);
    return NULL;
}

bool register_lookup(const char *name, struct register_value *out, struct error *err)
{
    return find_family(name, out, err) != NULL;
}

static bool check_bits(const struct register_value *value, struct error *err)
{
    uint64_t low;

    memcpy(&low, value->bytes, sizeof low);
    if (value->class == REGISTER_FLAGS && low & ~(uint64_t)FLAGS_ALLOWED)
        return error_set(err, ERROR_INVALID,
                         "only CF, PF, AF, ZF, SF, DF and OF can be set (0xcd5); clear bits 0x%lx",
                         low & ~(uint64_t)FLAGS_ALLOWED);
    if (value->class == REGISTER_MXCSR && low & ~(uint64_t)MXCSR_ALLOWED)
        return error_set(err, ERROR_INVALID,
                         "bits 16 to 31 of mxcsr are reserved; its usual value is 0x1f80");
    if (value->class == REGISTER_SEGMENT_BASE && low >= LIMIT_ADDRESS_END)
        return error_set(err, ERROR_INVALID, "a segment base is a user address, below 0x%llx",
                         LIMIT_ADDRESS_END);
    return true;
}

bool register_assign(const char *name, const struct number *number, struct register_value *out,
                     struct error *err)
{
    const struct family *const family = find_family(name, out, err);
    if (!family)
        return false;
    if (!number_store(number, out->bytes + family->high_byte, family->size))
        return error_set(err, ERROR_INVALID, "the value does not fit in the %d bits of %.24s",
                         8 * family->size, name);
    if (family->high_byte)
        out->size = 2;
    return check_bits(out, err);
}

void register_name(const struct register_value *value, char name[REGISTER_NAME_SIZE])
{
    const struct family *chosen = families;

    /* A size that no name has takes the class's first name. */
    while (chosen->class != value->class)
        chosen++;
    for (const struct family *family = chosen; family < families + COUNT_OF(families); family++)
        if (family->class == value->class && family->size == value->size &&
            chosen->size != value->size)
            chosen = family;
    if (value->index < COUNT_OF(chosen->names) && chosen->names[value->index])
        snprintf(name, REGISTER_NAME_SIZE, "%s", chosen->names[value->index]);
    else
        snprintf(name, REGISTER_NAME_SIZE, "%s%u%s", chosen->prefix, value->index, chosen->suffix);
}

static bool is_x87_or_mmx(const struct register_value *value)
{
    return value->class == REGISTER_X87 || value->class == REGISTER_MMX;
}

bool registers_add(struct register_set *set, const struct register_value *value, struct error *err)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct register_value *const other = &set->items[i];
        const bool same_class = other->class == value->class;
        char name[REGISTER_NAME_SIZE];

        if (same_class ? other->index != value->index
                       : !is_x87_or_mmx(other) || !is_x87_or_mmx(value))
            continue;
        register_name(other, name);
        return error_set(err, ERROR_INVALID, "%s already has a value; %s", name,
                         same_class ? "give each register once, under one of its names"
                                    : "st and mm are the same registers, so give one kind only");
    }
    return registers_put(set, value) || error_out_of_memory(err);
}

const struct register_value *registers_find(const struct register_set *set,
                                            enum register_class class, uint8_t index)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].class == class && set->items[i].index == index)
            return &set->items[i];
    return NULL;
}

bool registers_put(struct register_set *set, const struct register_value *value)
{
    const struct register_value copy = *value;
    const struct register_value *const old = registers_find(set, copy.class, copy.index);
    if (old) {
        set->items[old - set->items] = copy;
        return true;
    }
    struct register_value *const items =
        reallocarray(set->items, ROUND_UP(set->count + 1, 12), sizeof *items);
    if (!items)
        return false;
    items[set->count++] = copy;
    set->items = items;
    return true;
}

static json_t *value_to_json(const struct register_value *value)
{
    uint8_t big_endian[REGISTER_MAX_BYTES];
    char text[2 + 2 * REGISTER_MAX_BYTES + 1];
    char *digits = text + 2;

    for (size_t i = 0; i < value->size; i++)
        big_endian[i] = value->bytes[value->size - 1 - i];
    sodium_bin2hex(digits, sizeof text - 2, big_endian, value->size);
    while (digits[0] == '0' && digits[1])
        digits++;
    digits[-2] = '0';
    digits[-1] = 'x';
    return json_string_nocheck(digits - 2);
}

json_t *registers_to_json(const struct register_set *set)
{
    json_t *const json = json_object();

    for (size_t i = 0; i < set->count; i++) {
        char name[REGISTER_NAME_SIZE];

        register_name(&set->items[i], name);
        if (json_object_set_new_nocheck(json, name, value_to_json(&set->items[i]))) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

void registers_free(struct register_set *set)
{
    free(set->items);
    *set = (struct register_set){0};
}
