/* The instruction table and its diff, printed from the store. */
#pragma once

#include "daemon/code/forms/enumerate.h"
#include "daemon/history/table_row.h"
#include "daemon/store/table.h"

/* A form must match all of it. */
struct table_filter {
    struct form_filter names;
    const char *class;        /* NULL for any */
    const char *const *words; /* each occurs in its text, in any case */
    size_t word_count;
};

struct table_page {
    bool csv;
    bool with_skipped; /* the forms that the sweep, or this machine, skips follow the last row */
    size_t first;      /* rows to pass over */
    size_t limit;      /* 0 for all, of which more than LIMIT_TABLE_ROWS are refused */
    size_t next;       /* is set to the first of the following page; 0 after the last */
};

/* In order of mnemonic, text and host. An unknown name is ERROR_INVALID. */
bool table_print(struct store *store, const struct table_filter *filter,
                 const struct table_source *source, struct table_page *page, FILE *out,
                 struct error *err);

/* Each side is one host's newest results, or one sweep's. */
bool table_print_diff(struct store *store, const struct table_filter *filter,
                      const struct table_source sides[2], struct diff *diff, bool csv, FILE *out,
                      struct error *err);
