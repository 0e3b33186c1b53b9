/* What the daemon and the linker program say to each other.
 *
 * The input is the entry's name, which may be empty, a NUL, and the object. The output is this
 * header, the relocations, each segment's bytes, and JSON:
 *
 *   {"functions": [[name, plain name, address, size, provided, reachable]...], "entry": index,
 *    "undefined": [[name, address]...], "problem": text, "description": {...}}
 *
 * A refusal is a failing exit, with a message that starts with one of the two marks. */
#pragma once

#include "daemon/measure/image.h"

#define LINKED_INVALID "invalid: "
#define LINKED_TOO_LARGE "too large: "

struct linked_segment {
    uint64_t address, size;
    uint64_t filled; /* the rest is zero, and is not sent */
};

struct linked_header {
    struct linked_segment segments[SEGMENT_COUNT];
    uint64_t thread_pointer;
    uint64_t relocation_count;
};
