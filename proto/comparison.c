#include "proto/comparison.h"

#include <string.h>

#include "proto/macros.h"

static const char *const verdict_names[VERDICT_COUNT] = {
    "slower",         "faster",      "same",    "inconclusive",
    "not_comparable", "no_baseline", "missing", "failed",
};

const char *comparison_verdict_name(enum comparison_verdict verdict)
{
    return verdict_names[verdict];
}

enum comparison_verdict comparison_verdict_parse(const char *name)
{
    enum comparison_verdict verdict = 0;

    while (verdict < VERDICT_FAILED && strcmp(name, verdict_names[verdict]) != 0)
        verdict++;
    return verdict;
}

bool comparison_verdict_fails(enum comparison_verdict verdict)
{
    return verdict == VERDICT_SLOWER || verdict == VERDICT_NOT_COMPARABLE ||
           verdict == VERDICT_MISSING || verdict == VERDICT_FAILED;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *const text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static void describe_side(const json_t *side, char text[COMPARISON_CELL_SIZE])
{
    const json_t *const value = json_object_get(side, "value");
    const double number = json_number_value(value);

    if (json_is_number(value))
        snprintf(text, COMPARISON_CELL_SIZE, "%.*f%s", number < 100 ? 3 : 0, number,
                 json_is_true(json_object_get(side, "stable")) ? "" : "?");
}

static double percent_of(const json_t *item, const char *key)
{
    return 100 * (json_number_value(json_object_get(item, key)) - 1);
}

struct comparison_cells comparison_describe(const json_t *item)
{
    struct comparison_cells cells = {0};
    const json_t *change = NULL;
    size_t index = 0;

    describe_side(json_object_get(item, "base"), cells.base);
    describe_side(json_object_get(item, "head"), cells.head);
    if (json_is_number(json_object_get(item, "ratio"))) {
        snprintf(cells.change, sizeof cells.change, "%+.1f%%", percent_of(item, "ratio"));
        snprintf(cells.interval, sizeof cells.interval, "%+.1f%% to %+.1f%%",
                 percent_of(item, "low"), percent_of(item, "high"));
    }
    json_array_foreach (json_object_get(item, "changes"), index, change) {
        const size_t used = strlen(cells.outputs);

        snprintf(cells.outputs + used, sizeof cells.outputs - used, "%s%s",
                 index ? ", " : "output changed: ", text_at(change, "output"));
    }
    return cells;
}

/* XML has no way to write most control characters, or U+FFFE and U+FFFF. */
static void print_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (!strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3)) {
            fputs("&#xfffd;", out);
            text += 2;
        } else if (*text == '\xc2' && (unsigned char)text[1] < 0xa0) { /* a terminal obeys these */
            fprintf(out, "&#%d;", (unsigned char)*++text);
        } else if (strchr("<>&\"'\t\n\r", *text)) {
            fprintf(out, "&#%d;", *text);
        } else if ((unsigned char)*text < ' ') {
            fprintf(out, "\\u%04x", (unsigned)*text);
        } else {
            fputc(*text, out);
        }
    }
}

static const char *element_of(const json_t *item)
{
    const enum comparison_verdict verdict = comparison_verdict_parse(text_at(item, "verdict"));

    if (comparison_verdict_fails(verdict))
        return verdict == VERDICT_SLOWER ? "failure" : "error";
    return verdict == VERDICT_SAME || verdict == VERDICT_FASTER ? "" : "skipped";
}

static void print_message(FILE *out, const json_t *item)
{
    const struct comparison_cells cells = comparison_describe(item);
    const char *const remarks[] = {text_at(item, "detail"), cells.outputs};

    print_escaped(out, text_at(item, "verdict"));
    if (cells.change[0])
        fprintf(out, ": %s (%s), from %s to %s", cells.change, cells.interval, cells.base,
                cells.head);
    for (size_t i = 0; i < COUNT_OF(remarks); i++) {
        fputs(*remarks[i] ? "; " : "", out);
        print_escaped(out, remarks[i]);
    }
}

/* Some readers drop a case whose name they have seen, so repeats get a number. */
static void print_case(FILE *out, const json_t *item, size_t repeats)
{
    const char *const element = element_of(item);

    fputs("    <testcase classname=\"snipbench.", out);
    print_escaped(out, text_at(item, *text_at(item, "key") ? "key" : "mode"));
    fputs("\" name=\"", out);
    print_escaped(out, text_at(item, "name"));
    if (repeats)
        fprintf(out, " #%zu", repeats + 1);
    fputs("\" time=\"0\">", out);
    if (*element) {
        fprintf(out, "<%s message=\"", element);
        print_message(out, item);
        fputs("\"/>", out);
    }
    fputs("<system-out>", out);
    print_message(out, item);
    fputs("</system-out></testcase>\n", out);
}

static size_t count_elements(const json_t *items, const char *element)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(items); i++)
        count += !strcmp(element_of(json_array_get(items, i)), element);
    return count;
}

void comparison_print_junit(FILE *out, const json_t *comparison)
{
    const json_t *const items = json_object_get(comparison, "items");
    const char *const detail = text_at(comparison, "detail");
    const bool spoilt = *detail || strcmp(text_at(comparison, "state"), "done") != 0;

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"", out);
    print_escaped(out, text_at(comparison, "base"));
    fputs("..", out);
    print_escaped(out, text_at(comparison, "head"));
    fprintf(out, "\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n",
            json_array_size(items) + spoilt, count_elements(items, "failure"),
            count_elements(items, "error") + spoilt, count_elements(items, "skipped"));
    for (size_t i = 0, repeats = 0; i < json_array_size(items); i++) {
        const json_t *const item = json_array_get(items, i);

        repeats = i && !strcmp(text_at(json_array_get(items, i - 1), "name"), text_at(item, "name"))
                      ? repeats + 1
                      : 0;
        print_case(out, item, repeats);
    }
    if (spoilt) {
        fputs("    <testcase classname=\"snipbench\" name=\"comparison\" time=\"0\">"
              "<error message=\"",
              out);
        print_escaped(out, *detail ? detail : "it has not ended");
        fputs("\"/></testcase>\n", out);
    }
    fputs("  </testsuite>\n</testsuites>\n", out);
}
