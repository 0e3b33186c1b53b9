/* /v1/instructions */
#include <stdlib.h>

#include "daemon/history/table.h"
#include "daemon/history/tolerance.h"
#include "daemon/http/listing.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

/* What the table and the diff have in common. The filter points into the lists. */
struct terms {
    struct word_list mnemonics, extensions, words;
    struct table_filter filter;
    bool csv;
};

/* The caller frees out, also on failure. */
static bool read_terms(const struct request *request, struct terms *out, struct error *err)
{
    static const char *const formats[] = {"json", "csv", NULL};
    const char *classes[FORM_CLASS_COUNT + 1] = {0};
    const char *format = NULL, *class = NULL;

    for (enum form_class each = 0; each < FORM_CLASS_COUNT; each++)
        classes[each] = form_class_name(each);
    if (!request_choice(request, "format", formats, &format, err) ||
        !request_choice(request, "class", classes, &class, err) ||
        !request_words(request, "mnemonic", &out->mnemonics, err) ||
        !request_words(request, "extension", &out->extensions, err) ||
        !request_words(request, "q", &out->words, err))
        return false;
    out->csv = format == formats[1];
    out->filter = (struct table_filter){.names = {out->mnemonics.items, out->extensions.items,
                                                  out->mnemonics.count, out->extensions.count},
                                        .class = class,
                                        .words = out->words.items,
                                        .word_count = out->words.count};
    return true;
}

/* Frees terms. */
static bool finish(struct request *request, struct terms *terms, struct text_buffer *text, bool ok,
                   struct error *err)
{
    free(terms->mnemonics.items);
    free(terms->extensions.items);
    free(terms->words.items);
    return reply_buffer(request, MHD_HTTP_OK, terms->csv ? CSV_CONTENT_TYPE : TYPE_JSON, text, ok,
                        err);
}

static bool read_page(const struct request *request, bool csv, struct table_page *out,
                      struct error *err)
{
    int64_t cursor = 0;
    size_t limit = 0;

    if (!listing_read_paging(request, &limit, &cursor, err))
        return false;
    *out = (struct table_page){.csv = csv,
                               .first = (size_t)cursor,
                               .limit = request_parameter(request, "limit") ? limit : 0};
    return request_boolean(request, "skipped", &out->with_skipped, err);
}

bool instructions_list(struct request *request, struct error *err)
{
    const struct table_source source = {request_parameter(request, "host"),
                                        request_parameter(request, "sweep")};
    struct terms terms = {0};
    struct table_page page = {0};
    struct text_buffer text;
    char cursor[24];
    const bool ok = (text_buffer_open(&text) || error_out_of_memory(err)) &&
                    read_terms(request, &terms, err) && read_page(request, terms.csv, &page, err) &&
                    table_print(request->store, &terms.filter, &source, &page, text.out, err);

    if (!finish(request, &terms, &text, ok, err))
        return false;
    snprintf(cursor, sizeof cursor, "%zu", page.next);
    if (page.next)
        reply_header(request, "Next-Cursor", cursor);
    return true;
}

static bool read_side(const struct request *request, const char *name, struct table_source *out,
                      struct error *err)
{
    const char *const text = request_parameter(request, name);
    struct job_ref ref;

    if (!text)
        return error_set(err, ERROR_INVALID, "%s: give a host's name or a sweep's id", name);
    *out = id_parse_batch(text, &ref) ? (struct table_source){.batch = text}
                                      : (struct table_source){.hostname = text};
    return true;
}

bool instructions_diff(struct request *request, struct error *err)
{
    struct diff diff = {.tolerance = TOLERANCE_DEFAULT};
    struct table_source sides[2];
    struct terms terms = {0};
    struct text_buffer text;
    const bool ok =
        (text_buffer_open(&text) || error_out_of_memory(err)) && read_terms(request, &terms, err) &&
        read_side(request, "base", &sides[0], err) && read_side(request, "head", &sides[1], err) &&
        request_tolerance(request, &diff.tolerance, err) &&
        request_boolean(request, "all", &diff.lists_same, err) &&
        table_print_diff(request->store, &terms.filter, sides, &diff, terms.csv, text.out, err);

    return finish(request, &terms, &text, ok, err);
}
