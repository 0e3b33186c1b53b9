#include "client/tree_view.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "client/terminal.h"
#include "proto/macros.h"

enum { INDENT_STEP = 2, WIDEST_KEY = 32 };

static void print_scalar(const json_t *value, FILE *to)
{
    if (json_is_string(value))
        fputs(json_string_value(value), to);
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "yes" : "no", to);
    else if (json_is_null(value))
        fputs("n/a", to);
    else
        json_dumpf(value, to, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
}

static void print_pair(const char *key, int width, const json_t *value, int indent)
{
    char *text = NULL;
    size_t size;
    FILE *const line = open_memstream(&text, &size);

    if (!line)
        abort();
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i ? " " : "", line);
        print_scalar(json_array_get(value, i), line);
    }
    if (!json_is_array(value))
        print_scalar(value, line);
    fclose(line);
    terminal_line("%*s%-*s  %s", indent, "", terminal_padded(key, width), key,
                  size ? text : "none");
    free(text);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the reply, which jansson bounds. */
void tree_view_print(json_t *object, int indent)
{
    const char *key;
    json_t *value;
    size_t width = 0;

    json_object_foreach (object, key, value)
        width = MAX_OF(width, MIN_OF((size_t)terminal_width(key), WIDEST_KEY));
    json_object_foreach (object, key, value) {
        if (!json_is_object(value) && !json_is_object(json_array_get(value, 0))) {
            print_pair(key, (int)width, value, indent);
            continue;
        }
        if (json_object_size(value)) {
            terminal_line("%*s%s", indent, "", key);
            tree_view_print(value, indent + INDENT_STEP);
        }
        for (size_t i = 0; i < json_array_size(value); i++) {
            terminal_line("%*s%s[%zu]", indent, "", key, i);
            tree_view_print(json_array_get(value, i), indent + INDENT_STEP);
        }
    }
}
