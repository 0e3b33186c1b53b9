#include "daemon/history/table.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/history/path.h"
#include "daemon/store/text.h"

/* A list in either format. */
struct sheet {
    struct csv csv;
    bool is_csv;
    size_t count;
};

static void begin_items(struct sheet *sheet, void (*write_heading)(struct csv *csv))
{
    if (sheet->is_csv)
        write_heading(&sheet->csv);
    else
        fputs("{\"items\":[", sheet->csv.out);
}

static void add_item(struct sheet *sheet, const json_t *item,
                     void (*write)(struct csv *csv, const json_t *item))
{
    if (sheet->is_csv) {
        write(&sheet->csv, item);
    } else {
        fputs(sheet->count ? "," : "", sheet->csv.out);
        json_dumpf(item, sheet->csv.out, TEXT_MEASURED);
    }
    sheet->count++;
}

struct selection {
    const struct table_filter *filter;
    bool mnemonics[ZYDIS_MNEMONIC_MAX_VALUE + 1];
};

static bool has_extension(const struct form_filter *names, const struct encoding *encoding)
{
    for (size_t i = 0; i < names->extension_count; i++)
        if (form_has_extension(&encoding->decoded.info.meta, names->extensions[i]))
            return true;
    return !names->extension_count;
}

static bool read_filter(const struct table_filter *filter, struct selection *out, struct error *err)
{
    const struct form_filter *const names = &filter->names;

    out->filter = filter;
    memset(out->mnemonics, !names->mnemonic_count, sizeof out->mnemonics);
    for (size_t i = 0; i < names->mnemonic_count; i++) {
        const ZydisMnemonic mnemonic = encoding_mnemonic(names->mnemonics[i], err);

        if (mnemonic == ZYDIS_MNEMONIC_INVALID)
            return error_set(err, ERROR_INVALID, "mnemonic: %s", err->message);
        out->mnemonics[mnemonic] = true;
    }
    for (size_t i = 0; i < names->extension_count; i++)
        if (!form_check_extension(names->extensions[i], err))
            return error_set(err, ERROR_INVALID, "extension: %s", err->message);
    return true;
}

/* All else about a form follows from its text. One that has no encoding is a bare mnemonic, and
 * leaves out alone. */
static bool selects(const struct selection *selection, const char *text, struct form *out)
{
    const struct table_filter *const filter = selection->filter;
    struct encoding encoding;
    struct error ignored;

    for (size_t i = 0; i < filter->word_count; i++)
        if (!strcasestr(text, filter->words[i]))
            return false;
    if (notation_parse(text, &encoding, &ignored) != NOTATION_FORM)
        return !filter->class && !filter->names.extension_count &&
               selection->mnemonics[encoding_mnemonic(text, &ignored)];
    if (!selection->mnemonics[encoding.decoded.info.mnemonic] ||
        !has_extension(&filter->names, &encoding))
        return false;
    form_describe(&encoding, out);
    snprintf(out->text, sizeof out->text, "%s", text);
    return !filter->class || !strcmp(filter->class, form_class_name(out->class));
}

static int by_mnemonic(const void *a, const void *b)
{
    const struct form *const first = a, *const second = b;
    const int order = strcmp(first->mnemonic, second->mnemonic);

    return order ? order : strverscmp(first->text, second->text);
}

/* The caller frees out->items, also on failure. */
static bool find_forms(struct store *store, const struct selection *selection,
                       struct form_list *out, struct error *err)
{
    json_t *const texts = store_list_forms(store, err);

    if (!texts)
        return false;
    out->items = calloc(json_array_size(texts) + 1, sizeof *out->items);
    for (size_t i = 0; out->items && i < json_array_size(texts); i++) {
        struct form form = {0};

        if (selects(selection, json_string_value(json_array_get(texts, i)), &form) && form.mnemonic)
            out->items[out->count++] = form;
    }
    json_decref(texts);
    if (!out->items)
        return error_out_of_memory(err);
    qsort(out->items, out->count, sizeof *out->items, by_mnemonic);
    return true;
}

/* NULL on failure. */
static json_t *read_rows(struct store *store, const struct form *form,
                         const struct table_source *source, struct error *err)
{
    json_t *const jobs = store_read_form(store, form->text, source, err);

    if (!jobs)
        return NULL;
    json_t *const description = form_to_json(form);
    json_t *const rows = table_rows(description, jobs);
    json_decref(description);
    json_decref(jobs);
    if (!rows)
        error_out_of_memory(err);
    return rows;
}

static bool print_rows(struct store *store, const struct form_list *forms,
                       const struct table_source *source, struct table_page *page,
                       struct sheet *sheet, struct error *err)
{
    const size_t limit = page->limit ? page->limit : LIMIT_TABLE_ROWS;
    size_t seen = 0;

    for (size_t i = 0; i < forms->count && !page->next; i++) {
        json_t *const rows = read_rows(store, &forms->items[i], source, err);

        if (!rows)
            return false;
        for (size_t j = 0; j < json_array_size(rows) && !page->next; j++, seen++) {
            if (sheet->count == limit)
                page->next = seen;
            else if (seen >= page->first)
                add_item(sheet, json_array_get(rows, j), table_write_row);
        }
        json_decref(rows);
    }
    return page->limit || !page->next ||
           error_set(err, ERROR_TOO_LARGE,
                     "the table has more than %d rows; name a host, or narrow it otherwise",
                     LIMIT_TABLE_ROWS);
}

/* Those that a sweep on this machine would skip. NULL on failure. */
static json_t *find_skipped(const struct form_filter *names, struct error *err)
{
    struct form_list forms = {0};
    json_t *const skipped = json_array();
    bool ok = (skipped || error_out_of_memory(err)) && enumerate_forms(names, &forms, err);

    for (size_t i = 0; ok && i < forms.count; i++)
        if (forms.items[i].skip &&
            json_array_append_new(skipped, form_skip_to_json(&forms.items[i])))
            ok = error_out_of_memory(err);
    free(forms.items);
    if (ok)
        return skipped;
    json_decref(skipped);
    return NULL;
}

static bool print_skipped(struct store *store, const struct selection *selection, const char *sweep,
                          struct sheet *sheet, struct error *err)
{
    json_t *const skipped = sweep ? store_read_skipped(store, sweep, err)
                                  : find_skipped(&selection->filter->names, err);
    const json_t *item;
    struct form form;
    size_t i;

    if (!skipped)
        return false;
    sheet->count = 0;
    json_array_foreach (skipped, i, item)
        if (selects(selection, path_text(item, "text"), &form))
            add_item(sheet, item, table_write_skipped);
    json_decref(skipped);
    return true;
}

bool table_print(struct store *store, const struct table_filter *filter,
                 const struct table_source *source, struct table_page *page, FILE *out,
                 struct error *err)
{
    struct sheet sheet = {.csv.out = out, .is_csv = page->csv};
    struct form_list forms = {0};
    struct selection selection;

    begin_items(&sheet, table_write_heading);
    bool ok = read_filter(filter, &selection, err) && store_check_source(store, source, err) &&
              find_forms(store, &selection, &forms, err) &&
              print_rows(store, &forms, source, page, &sheet, err);
    free(forms.items);
    if (ok && page->with_skipped && !page->next) {
        fputs(page->csv ? "" : "],\"skipped\":[", out);
        ok = print_skipped(store, &selection, source->batch, &sheet, err);
    }
    if (!page->csv && page->next)
        fprintf(out, "],\"next\":\"%zu\"}\n", page->next);
    else if (!page->csv)
        fputs("],\"next\":null}\n", out);
    return ok;
}

static bool print_differences(struct store *store, const struct form *form,
                              const struct table_source sides[2], struct diff *diff,
                              struct sheet *sheet, struct error *err)
{
    json_t *const base = read_rows(store, form, &sides[0], err);
    json_t *const head = base ? read_rows(store, form, &sides[1], err) : NULL;
    json_t *const items =
        head ? diff_rows(diff, json_array_get(base, 0), json_array_get(head, 0)) : NULL;
    const bool ok = head && (items || error_out_of_memory(err));

    for (size_t i = 0; i < json_array_size(items); i++)
        add_item(sheet, json_array_get(items, i), diff_write_item);
    json_decref(items);
    json_decref(head);
    json_decref(base);
    return ok;
}

bool table_print_diff(struct store *store, const struct table_filter *filter,
                      const struct table_source sides[2], struct diff *diff, bool csv, FILE *out,
                      struct error *err)
{
    struct sheet sheet = {.csv.out = out, .is_csv = csv};
    struct form_list forms = {0};
    struct selection selection;
    bool ok = read_filter(filter, &selection, err) && store_check_source(store, &sides[0], err) &&
              store_check_source(store, &sides[1], err) &&
              find_forms(store, &selection, &forms, err);

    begin_items(&sheet, diff_write_heading);
    for (size_t i = 0; ok && i < forms.count; i++)
        ok = print_differences(store, &forms.items[i], sides, diff, &sheet, err);
    free(forms.items);
    for (enum diff_verdict verdict = 0; !csv && verdict < DIFF_VERDICT_COUNT; verdict++)
        fprintf(out, "%s\"%s\":%zu", verdict ? "," : "],\"counts\":{", diff_verdict_name(verdict),
                diff->counts[verdict]);
    fputs(csv ? "" : "}}\n", out);
    return ok;
}
