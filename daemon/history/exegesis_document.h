/* One result of llvm-exegesis 14 to 22. */
#pragma once

#include "proto/error.h"

/* Checks a document whose scalars are all text, and gives it with its numbers as numbers and its
 * keys in llvm-exegesis's order. On failure returns NULL, with ERROR_INVALID. */
json_t *exegesis_document_check(json_t *parsed, struct error *err);

/* The benchmark that a checked document belongs to. NULL when out of memory. */
json_t *exegesis_document_name(const json_t *document);
