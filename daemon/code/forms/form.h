/* What kind of instruction something is, and whether a sweep measures it. Safe from any thread. */
#pragma once

#include "daemon/code/forms/notation.h"

enum form_class { FORM_SCALAR, FORM_VECTOR, FORM_MEMORY, FORM_CLASS_COUNT };

enum form_skip {
    SKIP_NONE,
    SKIP_NO_ENCODING, /* a mnemonic of other modes or machines; only text and mnemonic are set */
    SKIP_CONTROL_FLOW,
    SKIP_PRIVILEGED,
    SKIP_SYSTEM,
    SKIP_MISSING_EXTENSION,
};

enum { EXTENSION_NAME_SIZE = 24 };

/* The strings that it points to are static. */
struct form {
    char text[FORM_TEXT_SIZE]; /* "imul r64, r64": the "instruction" of a job that measures it */
    const char *mnemonic;
    char extension[EXTENSION_NAME_SIZE]; /* "BASE", "SSE4.2", "AVX512BW" */
    const char *isa_set;                 /* Zydis's finer name: "AVX512BW_256" */
    const char *encoding;                /* "legacy", "3dnow", "xop", "vex" or "evex" */
    enum form_class class;
    enum form_skip skip;
    const char *missing_extension; /* that this machine lacks, whatever skip says; or NULL */
    uint8_t sample[ZYDIS_MAX_INSTRUCTION_LENGTH], sample_length; /* one instruction of the form */
};

void form_describe(const struct encoding *encoding, struct form *out);

/* Its sample. False if it has no encoding. */
bool form_decode(const struct form *form, ZydisDecodedInstruction *out);

/* Sets skip and missing_extension for another machine, whose extensions are an object's keys. */
void form_fit(struct form *form, const json_t *extensions);

/* Memory if it loads or stores; else vector if it uses MMX, vector, mask or tile registers. */
enum form_class form_classify(const struct instruction *instruction);

const char *form_class_name(enum form_class class);

/* Whether name is the form's extension or ISA set, or their family ("AVX512", "SSE4"), in any case
 * and with any punctuation. */
bool form_has_extension(const ZydisDecodedInstructionMeta *meta, const char *name);

/* Whether any instruction has it; else fills err with ERROR_INVALID and the nearest name. */
bool form_check_extension(const char *name, struct error *err);

/* {"text", "mnemonic", "extension", "isa_set", "class", "encoding"}; NULL when out of memory. */
json_t *form_to_json(const struct form *form);

/* The same for a form that is skipped, with "reason" as a word and "detail" as a sentence. */
json_t *form_skip_to_json(const struct form *form);
