/* An object file, linked at fixed addresses below 2 GiB. */
#pragma once

#include "daemon/measure/mapping.h"
#include "proto/error.h"

/* The copies of the call lie just below the image. */
#define IMAGE_CALLER_ADDRESS 0x1fff0000ULL
#define IMAGE_ADDRESS 0x20000000ULL
#define IMAGE_END_ADDRESS 0x31000000ULL
/* Each undefined symbol has an address of its own in here, where nothing is mapped. */
#define IMAGE_UNDEFINED_ADDRESS 0x32000000ULL
#define IMAGE_UNDEFINED_STEP 1024ULL
/* Free up to 2 GiB, and so within reach of a call. */
#define IMAGE_SPARE_ADDRESS 0x40000000ULL

enum image_segment { SEGMENT_CODE, SEGMENT_CONSTANTS, SEGMENT_DATA, SEGMENT_COUNT };

/* A named range of the code segment. A cold part ("sort.cold") is a function of its own. */
struct image_function {
    const char *name;       /* as in the symbol table; always UTF-8 */
    const char *plain_name; /* demangled, with its parameters; name, if that is not mangled */
    uint64_t address;
    uint32_t size;
    bool provided; /* ours, such as memcpy, and not the object's */
    /* From the entry, by branches and by addresses that reached code and data hold. An address
     * that is computed in an unusual way can lead to a function that is not marked. */
    bool reachable;
};

enum image_relocation_kind {
    RELOCATION_ABSOLUTE, /* the target's address; the slots of the GOT are among these */
    RELOCATION_RELATIVE, /* in code: a branch or a RIP-relative operand; decode it to be exact */
    RELOCATION_TABLE,    /* in data: the target's distance from the start of its table */
};

/* A place that refers to an address in the image. Branches and RIP-relative operands within one
 * section need no relocation, so only decoding finds those. */
struct image_relocation {
    uint64_t place, target;
    enum image_relocation_kind kind;
    uint32_t size; /* of the field at place */
};

struct image_undefined {
    const char *name;
    uint64_t address;
};

/* Owns all that it points to. Ranges and orders are as stated whatever the object was; the bytes
 * and the relocations' targets can be anything. */
struct image {
    /* In address order, with an unmapped page between them; none is empty. */
    struct mapping segments[SEGMENT_COUNT];
    uint64_t thread_pointer; /* the FS base, in the data segment */

    struct image_function *functions; /* in address order; none is empty, and no two overlap */
    size_t function_count;
    const struct image_function *entry;   /* NULL only if problem is set */
    struct image_relocation *relocations; /* in the order of their places */
    size_t relocation_count;
    struct image_undefined *undefined; /* in address order */
    size_t undefined_count;

    struct error problem; /* why it can be described but not run; else ERROR_NONE */
    json_t *description;  /* {"sections", "symbols", "relocations"} */
    json_t *listing;      /* holds the names and the description */
    struct bytes storage; /* holds the segments' bytes */
};

/* NULL if address is in no function. */
const struct image_function *image_function_at(const struct image *image, uint64_t address);

/* The name of the undefined symbol that address stands for, or NULL. */
const char *image_undefined_at(const struct image *image, uint64_t address);

/* The function's bytes, which stay the image's. */
struct bytes image_code(const struct image *image, const struct image_function *function);

/* Accepts a zeroed image. */
void image_free(struct image *image);
