/* The instructions that mode decode times, and its result. Pure. */
#pragma once

#include "daemon/code/forms/form.h"
#include "daemon/measure/decoder_time.h"

/* Whole instructions, back to back. Starts zeroed; its owner frees code.data. */
struct corpus {
    struct bytes code;
    size_t capacity;
    uint32_t count, by_class[FORM_CLASS_COUNT];
    bool branches; /* so running the code need not execute each instruction once */
};

/* Adds all of code, which must be instructions that Zydis knows; else ERROR_UNSUPPORTED. */
bool corpus_add(struct corpus *corpus, const struct bytes *code, struct error *err);

/* The same, less the data in a snippet. */
bool corpus_add_snippet(struct corpus *corpus, const struct bytes *code, struct error *err);

/* Turns the result of running the corpus, whose first measurement is the time of all of it, into
 * that of mode decode. executed is how many instructions that ran, or 0 if it is not known. Takes
 * over the samples of time. False when out of memory. */
bool corpus_report(const struct corpus *corpus, uint64_t executed, struct decoder_time *time,
                   struct result *result);
