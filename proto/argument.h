/* The arguments of a function, as a job gives them. */
#pragma once

#include "proto/error.h"
#include "proto/hex.h"

enum argument_kind { ARGUMENT_INT, ARGUMENT_FLOAT, ARGUMENT_DOUBLE, ARGUMENT_BUFFER };
enum buffer_access { BUFFER_READ_WRITE, BUFFER_READ, BUFFER_WRITE };
enum buffer_contents { CONTENTS_FILL, CONTENTS_DATA, CONTENTS_RANDOM };

enum value_class { VALUES_INTEGER, VALUES_FLOATING };

/* Evenly spread values of one type. */
struct random_values {
    uint64_t seed;
    uint32_t bytes; /* of a value; 0 for no random values */
    enum value_class class;
    uint64_t first, count; /* of integers, in two's complement; a count of 0 stands for 2^64 */
    double low, width;     /* of floating-point values */
};

struct buffer {
    uint32_t size;
    uint32_t alignment; /* a power of two, up to a page */
    enum buffer_access access;
    enum buffer_contents contents;
    struct bytes pattern; /* repeats from the start; empty for CONTENTS_RANDOM */
    struct random_values random;
};

struct argument {
    enum argument_kind kind;
    uint64_t bits; /* of a number */
    struct buffer buffer;
};

struct argument_list {
    struct argument *items;
    size_t count;
};

/* Reads a JSON list that stands at pointer in the request. The caller frees out, also
 * on failure. */
bool arguments_parse(const json_t *list, const char *pointer, struct argument_list *out,
                     struct error *err);

/* Accepts a zeroed list. */
void arguments_free(struct argument_list *list);

/* The JSON for an argument in short: "int:7", "double:1.5", "buffer:4096:read:random=int32". NULL
 * on failure, with ERROR_INVALID and no pointer. arguments_parse still has to check it. */
json_t *argument_from_text(const char *text, struct error *err);

const char *argument_kind_name(enum argument_kind kind);
const char *argument_access_name(enum buffer_access access);
const char *argument_contents_name(enum buffer_contents kind);
