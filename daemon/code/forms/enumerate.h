/* Every form that Zydis's encoder can make, found by trying operands. Safe from any thread. */
#pragma once

#include "daemon/code/forms/form.h"
#include "proto/form_filter.h"

/* By mnemonic, in the same order on every machine; no two have the same text. Forms that are
 * skipped are among them. Masks, broadcasts and rounding appear only where a form needs them. */
struct form_list {
    struct form *items;
    size_t count;
};

/* All forms take about a second, the first time. An unknown name is ERROR_INVALID, with the pointer
 * "/mnemonics/N" or "/extensions/N". The caller frees out->items, after a failure too. */
bool enumerate_forms(const struct form_filter *filter, struct form_list *out, struct error *err);
