#include "proto/argument.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/macros.h"
#include "proto/memory.h"
#include "proto/number.h"
#include "proto/spelling.h"

/* In the order of their enums. */
static const char *const kinds[] = {"int", "float", "double", "buffer", NULL};
static const char *const accesses[] = {"read_write", "read", "write", NULL};
static const char *const contents[] = {"fill", "data", "random", NULL};
/* Pairs of unsigned and signed types of 1, 2, 4 and 8 bytes; then the floating-point ones. */
static const char *const types[] = {"uint8",  "int8",  "uint16", "int16",  "uint32", "int32",
                                    "uint64", "int64", "float",  "double", NULL};
static const char *const members[] = {"size",   "access", "align", "fill", "data",
                                      "random", "seed",   "min",   "max",  NULL};
enum { INTEGER_TYPES = 8 };

/* A JSON object that is being read, and where it stands. */
struct reader {
    json_t *json;
    const char *pointer;
    struct error *err;
};

static const json_t *member(const struct reader *reader, const char *name)
{
    const json_t *const value = json_object_get(reader->json, name);

    return json_is_null(value) ? NULL : value;
}

static bool blame(const struct reader *reader, const char *name)
{
    return error_locate_member(reader->err, reader->pointer, name);
}

static bool refuse(const struct reader *reader, const char *name, const char *why)
{
    error_set(reader->err, ERROR_INVALID, "%s", why);
    return blame(reader, name);
}

static bool read_integer(const json_t *json, __int128 least, __int128 most, __int128 *out,
                         struct error *err)
{
    struct number number;
    uint64_t bits;

    if (!number_from_json(json, &number, err))
        return false;
    if (number_store(&number, (uint8_t *)&bits, sizeof bits)) {
        *out = number.negative ? (__int128)(int64_t)bits : (__int128)bits;
        if (*out >= least && *out <= most)
            return true;
    }
    return error_set(err, ERROR_INVALID, "give a number from %lld to %llu", (long long)least,
                     (unsigned long long)most);
}

/* JSON has no way to write infinity or NaN but a string. */
static bool read_real(const json_t *json, size_t bytes, double *out, struct error *err)
{
    const char *const text = json_string_value(json);
    char *end = NULL;

    *out = text ? strtod(text, &end) : json_number_value(json);
    if (text ? end == text || *end : !json_is_number(json))
        return error_set(err, ERROR_INVALID, "give a number such as 1.5, or \"inf\" or \"nan\"");
    if (bytes == sizeof(float) && isfinite(*out) && isinf((float)*out))
        return error_set(err, ERROR_INVALID, "%g is too large for a float", *out);
    return true;
}

static bool read_integer_range(const struct reader *reader, bool is_signed,
                               struct random_values *out)
{
    const __int128 values = (__int128)1 << 8 * out->bytes;
    const __int128 least = is_signed ? -values / 2 : 0, most = least + values - 1;
    __int128 min = least, max = most;

    if (member(reader, "min") &&
        !read_integer(member(reader, "min"), least, most, &min, reader->err))
        return blame(reader, "min");
    if (member(reader, "max") && !read_integer(member(reader, "max"), min, most, &max, reader->err))
        return blame(reader, "max");
    out->first = (uint64_t)min;
    out->count = (uint64_t)(max - min + 1);
    return true;
}

static bool read_real_range(const struct reader *reader, struct random_values *out)
{
    double max = 1;

    if (member(reader, "min") &&
        !read_real(member(reader, "min"), out->bytes, &out->low, reader->err))
        return blame(reader, "min");
    if (member(reader, "max") && !read_real(member(reader, "max"), out->bytes, &max, reader->err))
        return blame(reader, "max");
    out->width = max - out->low;
    return (out->width >= 0 && out->width <= DBL_MAX) ||
           refuse(reader, "max", "give a finite range from min up to max, which is 1 by default");
}

static bool read_random(const struct reader *reader, size_t index, struct buffer *buffer)
{
    struct random_values *const out = &buffer->random;
    __int128 seed = index;
    uint32_t type;

    if (!spelling_choose(types, json_string_value(member(reader, "random")), &type, reader->err))
        return blame(reader, "random");
    if (member(reader, "seed") &&
        !read_integer(member(reader, "seed"), 0, UINT64_MAX, &seed, reader->err))
        return blame(reader, "seed");
    out->seed = (uint64_t)seed;
    out->class = type < INTEGER_TYPES ? VALUES_INTEGER : VALUES_FLOATING;
    out->bytes = type < INTEGER_TYPES ? 1U << type / 2 : 4U << (type - INTEGER_TYPES);
    if (buffer->size % out->bytes) {
        error_set(reader->err, ERROR_INVALID, "the size is in bytes; give a multiple of %u for %s",
                  out->bytes, types[type]);
        return blame(reader, "size");
    }
    return type < INTEGER_TYPES ? read_integer_range(reader, type % 2, out)
                                : read_real_range(reader, out);
}

static bool read_pattern(const struct reader *reader, struct buffer *out)
{
    const char *const name = contents[out->contents];
    const json_t *const given = member(reader, name);
    const char *const text = given ? json_string_value(given) : "00";
    const bool is_data = out->contents == CONTENTS_DATA;

    if (text && !(is_data ? hex_parse_base64 : hex_parse_bytes)(text, &out->pattern, reader->err))
        return blame(reader, name);
    if (!out->pattern.size)
        return refuse(reader, name,
                      is_data ? "give the bytes as a string in base64"
                              : "give a string of hex bytes such as \"a5\"");
    if (is_data && !out->size)
        out->size = (uint32_t)MIN_OF(out->pattern.size, LIMIT_MEMORY_BYTES);
    if (out->pattern.size <= out->size)
        return true;
    error_set(reader->err, ERROR_INVALID, "its %zu bytes do not fit in a size of %u",
              out->pattern.size, out->size);
    return blame(reader, name);
}

static bool check_members(const struct reader *reader, struct buffer *out)
{
    static const char *const of_random[] = {"seed", "min", "max"};
    const char *key;
    const json_t *value;
    uint32_t index, given = 0;

    json_object_foreach (reader->json, key, value) {
        if (!spelling_choose(members, key, &index, reader->err) || strcmp(key, members[index]) != 0)
            return refuse(reader, key,
                          "unknown field; a buffer has size, access, align, and fill, data or "
                          "random with seed, min and max");
    }
    for (index = 0; contents[index]; index++) {
        if (member(reader, contents[index]) && given++)
            return refuse(reader, contents[index], "give only one of fill, data and random");
        if (member(reader, contents[index]))
            out->contents = index;
    }
    for (size_t i = 0; i < COUNT_OF(of_random); i++)
        if (member(reader, of_random[i]) && out->contents != CONTENTS_RANDOM)
            return refuse(reader, of_random[i], "this needs a type, as in \"random\": \"int32\"");
    return true;
}

static bool read_buffer(const struct reader *reader, size_t index, struct buffer *out)
{
    const json_t *const size = member(reader, "size"), *const access = member(reader, "access");
    const json_t *const align = member(reader, "align");

    out->alignment = 1;
    if (!check_members(reader, out))
        return false;
    if ((size || out->contents != CONTENTS_DATA) &&
        !number_bounded(size, 1, LIMIT_MEMORY_BYTES, &out->size, reader->err))
        return blame(reader, "size");
    if (access && !spelling_choose(accesses, json_string_value(access), &out->access, reader->err))
        return blame(reader, "access");
    if (align && (!number_bounded(align, 1, MEMORY_PAGE_BYTES, &out->alignment, reader->err) ||
                  out->alignment & (out->alignment - 1)))
        return refuse(reader, "align", "give a power of two, up to 4096");
    return out->contents == CONTENTS_RANDOM ? read_random(reader, index, out)
                                            : read_pattern(reader, out);
}

static bool read_number(const json_t *json, struct argument *out, struct error *err)
{
    const size_t bytes = out->kind == ARGUMENT_FLOAT ? sizeof(float) : sizeof(double);
    __int128 integer = 0;
    double wide = 0;

    if (out->kind == ARGUMENT_INT) {
        const bool ok = read_integer(json, INT64_MIN, UINT64_MAX, &integer, err);
        out->bits = (uint64_t)integer;
        return ok;
    }
    if (!read_real(json, bytes, &wide, err))
        return false;
    const float narrow = (float)wide;
    memcpy(&out->bits, out->kind == ARGUMENT_FLOAT ? (const void *)&narrow : &wide, bytes);
    return true;
}

static bool read_argument(json_t *json, const char *list, size_t index, struct argument *out,
                          struct error *err)
{
    void *const only = json_object_size(json) == 1 ? json_object_iter(json) : NULL;
    char pointer[sizeof err->pointer];

    if (!only || !spelling_choose(kinds, json_object_iter_key(only), &out->kind, err)) {
        error_set(err, ERROR_INVALID,
                  "give one of {\"int\": 7}, {\"float\": 1.5}, {\"double\": 1.5} and "
                  "{\"buffer\": {\"size\": 4096}}");
        return error_locate(err, "%s/%zu", list, index);
    }
    const struct reader reader = {json_object_iter_value(only), pointer, err};

    snprintf(pointer, sizeof pointer, "%s/%zu/%s", list, index, json_object_iter_key(only));
    if (out->kind != ARGUMENT_BUFFER)
        return read_number(reader.json, out, err) || error_locate(err, "%s", pointer);
    if (json_is_object(reader.json))
        return read_buffer(&reader, index, &out->buffer);
    error_set(err, ERROR_INVALID, "give an object such as {\"size\": 4096, \"access\": \"read\"}");
    return error_locate(err, "%s", pointer);
}

bool arguments_parse(const json_t *list, const char *pointer, struct argument_list *out,
                     struct error *err)
{
    const size_t count = json_array_size(list);
    uint64_t bytes = 0;

    *out = (struct argument_list){0};
    if (!json_is_array(list) || count > LIMIT_ARGUMENTS) {
        error_set(err, ERROR_INVALID, "give a list of at most %d arguments", LIMIT_ARGUMENTS);
        return error_locate(err, "%s", pointer);
    }
    out->items = calloc(count + 1, sizeof *out->items);
    if (!out->items)
        return error_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        out->count++;
        if (!read_argument(json_array_get(list, i), pointer, i, &out->items[i], err))
            return false;
        bytes += out->items[i].buffer.size;
    }
    if (bytes <= LIMIT_MEMORY_BYTES)
        return true;
    error_set(err, ERROR_TOO_LARGE, "the buffers of a call have at most %d MiB together",
              LIMIT_MEMORY_BYTES >> 20);
    return error_locate(err, "%s", pointer);
}

void arguments_free(struct argument_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].buffer.pattern.data);
    free(list->items);
    *list = (struct argument_list){0};
}

const char *argument_kind_name(enum argument_kind kind)
{
    return kinds[kind];
}

const char *argument_access_name(enum buffer_access access)
{
    return accesses[access];
}

const char *argument_contents_name(enum buffer_contents kind)
{
    return contents[kind];
}
