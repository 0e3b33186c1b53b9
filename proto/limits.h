/* What a job may ask for. docs/limits.md states these to users. */
#pragma once

enum {
    LIMIT_CODE_BYTES = 1 << 20,     /* machine code of a snippet, and of its init */
    LIMIT_MEMORY_BYTES = 256 << 20, /* all of a job's memory regions together */
    LIMIT_SOURCE_BYTES = 4 << 20,   /* text of asm, and of init */
    LIMIT_NAME_BYTES = 1024,        /* a job's name, and each label's key and value */
    LIMIT_LABELS = 64,
    LIMIT_MEMORY_REGIONS = 256,
    LIMIT_MAPPED_PAGES = 16384, /* pages mapped on demand */
    LIMIT_COUNTERS = 512,
    LIMIT_SAMPLES = 10000,
    LIMIT_UNROLL = 100000,
    LIMIT_LOOPS = 100000000,
    LIMIT_TIMEOUT_MS = 600000,
    LIMIT_LISTED_INSTRUCTIONS = 10000, /* in a result's disassembly */
};

/* A job's code and memory lie between these addresses. */
#define LIMIT_LOWEST_ADDRESS 0x10000ULL
#define LIMIT_ADDRESS_END 0x7ffffffff000ULL
