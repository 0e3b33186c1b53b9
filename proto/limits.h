/* What a job may ask for. docs/limits.md states these to users. */
#pragma once

enum {
    LIMIT_CODE_BYTES = 1 << 20,     /* machine code of a snippet, and of its init */
    LIMIT_MEMORY_BYTES = 256 << 20, /* all of a job's memory regions together */
    LIMIT_SOURCE_BYTES = 4 << 20,   /* text of asm, and of init */
    LIMIT_NAME_BYTES = 1024,        /* a job's name, and each label's key and value */
    LIMIT_LABELS = 64,
    LIMIT_ASSEMBLER_MEMORY_BYTES = 256 << 20,
    LIMIT_ASSEMBLER_OUTPUT_BYTES = 16 << 20,
    LIMIT_ASSEMBLER_CPU_SECONDS = 2,
    LIMIT_ASSEMBLER_WALL_MS = 10000,
    LIMIT_MEMORY_REGIONS = 256,
    LIMIT_MAPPED_PAGES = 16384,    /* pages mapped on demand */
    LIMIT_OBJECT_BYTES = 10 << 20, /* so that its base64 fits a body */
    LIMIT_LISTED_SYMBOLS = 1000, /* and as many sections, relocations and functions, in a summary */
    LIMIT_ARGUMENTS = 64,
    LIMIT_ARGUMENT_SETS = 256,
    LIMIT_COUNTERS = 512,
    LIMIT_SWEEP_NAMES = 2048, /* in each of a sweep's two lists */
    LIMIT_SAMPLES = 10000,
    LIMIT_UNROLL = 100000,
    LIMIT_LOOPS = 100000000,
    LIMIT_TIMEOUT_MS = 600000,
    LIMIT_LISTED_INSTRUCTIONS = 10000, /* in a result's disassembly */
    LIMIT_COUNTED_CODE_BYTES = 8 << 20,
    LIMIT_HIDDEN_TARGETS = 64, /* of branches, that decoding misses; each costs another run */
    LIMIT_REWRITTEN_BYTES = 128 << 20,   /* that code with its counters */
    LIMIT_COUNTED_INSTRUCTIONS = 200000, /* listed in the counts: all of each function that ran */
    LIMIT_COUNTED_TEXT_BYTES = 32 << 20, /* their symbols and texts */
};

/* What a request may ask for. */
enum {
    LIMIT_HEAD_BYTES = 64 << 10,     /* the URL and the headers */
    LIMIT_JOB_BODY_BYTES = 16 << 20, /* also each job of a batch, and its defaults */
    LIMIT_BATCH_BODY_BYTES = 96 << 20,
    LIMIT_BATCH_JOBS = 100000,
    LIMIT_BATCH_DEFAULTS_BYTES = 1 << 30, /* the size of the defaults times the number of jobs */
    LIMIT_QUEUED_JOBS = 500000,           /* unless --max-queued says otherwise */
    LIMIT_QUEUED_JOBS_PER_TOKEN = 300000, /* unless --max-queued-per-token does */
    LIMIT_IMPORT_BODY_BYTES = 96 << 20,
    LIMIT_IMPORT_DOCUMENT_BYTES = 4 << 20,
    LIMIT_IMPORT_DOCUMENT_VALUES = 100000,
    LIMIT_IMPORT_CPUS = 64,
    LIMIT_IMPORT_REJECTIONS = 1000, /* that a reply lists */
    LIMIT_PAGE_ITEMS = 1000,
    LIMIT_LABEL_FILTERS = 16,
    LIMIT_SERIES_JOBS = 10000,
    LIMIT_COMPARED_JOBS = 100000, /* of each side */
    LIMIT_COMPARED_BENCHMARKS = 20000,
    LIMIT_TABLE_ROWS = 100000, /* in one reply */
    LIMIT_ANALYSIS_KEYS = 4,
    LIMIT_ANALYSIS_MIN_POINTS = 100,
    LIMIT_LISTED_MEMBER_BYTES = 16 << 10, /* larger members are left out of listings */
    LIMIT_WAIT_SECONDS = 86400,
    LIMIT_CONNECTIONS = 4000,         /* unless --max-connections does; three quarters may wait */
    LIMIT_IN_FLIGHT_MIB = 512,        /* unless --max-in-flight-mib does */
    LIMIT_UNCOUNTED_BYTES = 64 << 10, /* a body or reply this small always has room */
    LIMIT_UPLOAD_SECONDS = 600,
    LIMIT_SUBMITTER_BYTES = 64,
    LIMIT_KEY_BYTES = 255, /* of an Idempotency-Key */
    LIMIT_KEY_HOURS = 24,
    LIMIT_IDLE_SECONDS = 120,
};

/* What a fleet may have. */
enum {
    LIMIT_FLEET_MACHINES = 250,
    LIMIT_FLEET_TARGETS = 2 * LIMIT_FLEET_MACHINES + 1, /* hosts, CPU models, and any */
    LIMIT_MACHINE_NAME_BYTES = 128,                     /* a host name, or a CPU model */
    LIMIT_FLEET_MESSAGE_BYTES = 256 << 20,              /* a job or a result, in all its parts */
};

/* A job's code and memory lie between these addresses. */
#define LIMIT_LOWEST_ADDRESS 0x10000ULL
#define LIMIT_ADDRESS_END 0x7ffffffff000ULL
