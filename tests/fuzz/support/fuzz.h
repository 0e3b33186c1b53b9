/* What all fuzz targets share. A property that does not hold aborts, and so is a finding. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/macros.h"

/* What is left of an input. A NUL follows it. */
struct input {
    const uint8_t *at;
    size_t size;
};

/* Each target defines these. */
void fuzz_prepare(void);
void fuzz_one(struct input *input);

/* Fills out; past the end of the input, with zeroes. */
void fuzz_take(struct input *input, void *out, size_t size);
uint8_t fuzz_byte(struct input *input);

/* Up to the separator, which is skipped, or to the end. The caller frees it. */
char *fuzz_text(struct input *input, char separator);

/* An exact copy, so that the sanitizer sees a read past its end. The caller frees it. */
struct bytes fuzz_copy(const struct input *input);

/* The path of a file that holds the input until the next call. */
const char *fuzz_file(const struct input *input);

/* The path of a new database. */
const char *fuzz_database(void);

#define EXPECT(condition, ...) ((condition) ? (void)0 : fuzz_fail(#condition, __VA_ARGS__))

_Noreturn void fuzz_fail(const char *condition, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns ok. A failure must have a message, be all UTF-8, and not be blamed on the daemon. */
bool fuzz_outcome(bool ok, const struct error *err);
