#include "daemon/typed_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spelling.h"

static void make_plain(char *text)
{
    char *end = text;

    while (*text) {
        const size_t odd = spelling_odd_space_length(text);

        if (odd) {
            text += odd;
            *end++ = ' ';
        } else if (*text == '\r') {
            text += text[1] == '\n' ? 2 : 1;
            *end++ = '\n';
        } else {
            *end++ = *text++;
        }
    }
    *end = '\0';
}

char *typed_file_read(const char *path, struct error *err)
{
    FILE *const file = fopen(path, "re");
    char *text = NULL;
    size_t capacity = 0;
    const ssize_t size = file ? getdelim(&text, &capacity, '\0', file) : -1;
    bool ok = false;

    if (size < 0 && !(file && feof(file)))
        error_set(err, ERROR_INVALID, "cannot read %s: %s", path, strerror(errno));
    else if (size > 0 && !text[size - 1])
        error_set(err, ERROR_INVALID, "%s is UTF-16 or binary; save it as UTF-8", path);
    else
        ok = true;
    if (file)
        fclose(file);
    if (ok && size > 0) {
        make_plain(text);
        return text;
    }
    free(text);
    text = ok ? strdup("") : NULL;
    if (ok && !text)
        error_out_of_memory(err);
    return text;
}
