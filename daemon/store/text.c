#include "daemon/store/text.h"

#include <float.h>
#include <math.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/clock.h"

/* Whether each real reads back the same from the digits that people type. */
// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static bool has_only_short_reals(json_t *json)
{
    const char *key = NULL;
    json_t *member = NULL;
    size_t index = 0;
    char digits[32];

    json_object_foreach (json, key, member)
        if (!has_only_short_reals(member))
            return false;
    json_array_foreach (json, index, member)
        if (!has_only_short_reals(member))
            return false;
    if (!json_is_real(json))
        return true;
    snprintf(digits, sizeof digits, "%.*g", DBL_DIG, json_real_value(json));
    return strtod(digits, NULL) == json_real_value(json);
}

size_t text_as_given(const json_t *json)
{
    return has_only_short_reals((json_t *)json)
               ? JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG)
               : TEXT_EXACT;
}

static bool needs_no_escape(const char *text)
{
    while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
        text++;
    return !*text;
}

void text_string(FILE *out, const char *text)
{
    /* Long replies hold thousands of ids and names, and jansson takes several times as long. */
    if (text && needs_no_escape(text)) {
        fputc('"', out);
        fputs(text, out);
        fputc('"', out);
        return;
    }
    json_t *const string = json_string(text);
    json_dumpf(string ? string : json_null(), out, JSON_ENCODE_ANY);
    json_decref(string);
}

/* As "%.6g", which takes several times as long. False where that has an exponent, or the last digit
 * is too close to call. */
static bool print_six_digits(FILE *out, double real)
{
    char text[16];
    char *start = &text[sizeof text];
    double scale = 10;
    int decimals = 1;

    if (!(fabs(real) >= 1e-3 && fabs(real) < 99999))
        return false;
    for (; fabs(real) * scale < 1e5; decimals++)
        scale *= 10;
    const double scaled = fabs(real) * scale;
    uint32_t digits = (uint32_t)(scaled + 0.5);
    if (fabs(scaled - digits) > 0.499999)
        return false;
    for (; decimals > 1 && digits % 10 == 0; decimals--)
        digits /= 10;
    for (; digits || decimals >= 0; digits /= 10) {
        *--start = (char)('0' + digits % 10);
        if (--decimals == 0)
            *--start = '.';
    }
    if (real < 0)
        *--start = '-';
    fwrite(start, 1, (size_t)(&text[sizeof text] - start), out);
    return true;
}

void text_real(FILE *out, double real)
{
    char digits[32] = "null";

    if (print_six_digits(out, real))
        return;
    if (isfinite(real))
        snprintf(digits, sizeof digits, "%.*g", real == trunc(real) ? 17 : 6, real);
    fputs(digits, out);
    /* Typed readers take 3 for an integer. */
    if (isfinite(real) && !strpbrk(digits, ".e"))
        fputs(".0", out);
}

void text_time(FILE *out, int64_t unix_us)
{
    const time_t seconds = unix_us / US_PER_SECOND;
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);
    fprintf(out, "\"%04d-%02d-%02dT%02d:%02d:%02d.%06dZ\"", utc.tm_year + 1900, utc.tm_mon + 1,
            utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, (int)(unix_us % US_PER_SECOND));
}

static void print_name(FILE *out, const char *name)
{
    fputs(",\"", out);
    fputs(name, out);
    fputs("\":", out);
}

void text_string_member(FILE *out, const char *name, const char *text)
{
    print_name(out, name);
    text_string(out, text && *text ? text : NULL);
}

void text_real_member(FILE *out, const char *name, double real)
{
    print_name(out, name);
    text_real(out, real);
}

bool text_buffer_open(struct text_buffer *buffer)
{
    *buffer = (struct text_buffer){0};
    buffer->out = open_memstream(&buffer->text, &buffer->size);
    if (buffer->out)
        __fsetlocking(buffer->out, FSETLOCKING_BYCALLER); /* only one thread writes it */
    return buffer->out != NULL;
}

char *text_buffer_close(struct text_buffer *buffer)
{
    const bool whole = buffer->out && !ferror(buffer->out);

    if (buffer->out && fclose(buffer->out) == 0 && whole)
        return buffer->text;
    free(buffer->text);
    return NULL;
}
