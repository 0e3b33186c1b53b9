#include "daemon/history/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/macros.h"

/* Where the list separator is not the comma, a spreadsheet starts a cell after these, whatever our
 * quotes say. */
#define OTHER_SEPARATORS ";\t\r\n"

static void begin_cell(struct csv *csv)
{
    if (csv->in_row)
        fputc(',', csv->out);
    csv->in_row = true;
}

static bool starts_formula(const char *text)
{
    /* East Asian versions take the full-width signs too. */
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};

    text += strspn(text, " \"");
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (!strncmp(text, signs[i], strlen(signs[i])))
            return true;
    return false;
}

void csv_text(struct csv *csv, const char *text)
{
    begin_cell(csv);
    if (!text)
        return;

    const bool quoted = strpbrk(text, ",\"" OTHER_SEPARATORS) != NULL;
    if (quoted)
        fputc('"', csv->out);
    for (const char *at = text; *at; at++) {
        if ((at == text || strchr(OTHER_SEPARATORS, at[-1])) && starts_formula(at))
            fputc('\'', csv->out);
        if (*at == '"')
            fputc('"', csv->out);
        fputc(*at, csv->out);
    }
    if (quoted)
        fputc('"', csv->out);
}

void csv_real(struct csv *csv, double real)
{
    begin_cell(csv);
    if (isfinite(real))
        fprintf(csv->out, "%.15g", real);
}

void csv_integer(struct csv *csv, int64_t integer)
{
    begin_cell(csv);
    fprintf(csv->out, "%" PRId64, integer);
}

void csv_end_row(struct csv *csv)
{
    fputs("\r\n", csv->out);
    csv->in_row = false;
}
