#include "client/batch_file.h"

#include <stdlib.h>

#include "client/block_list.h"
#include "client/input.h"
#include "client/terminal.h"

void batch_file_add(struct batch_file *file, uint32_t line, json_t *job)
{
    if (json_array_append_new(json_object_get(file->body, "jobs"), job) ||
        json_array_append_new(file->lines, json_integer(line)))
        abort();
}

size_t batch_file_count(const struct batch_file *file)
{
    return json_array_size(json_object_get(file->body, "jobs"));
}

/* A whole batch, a list of jobs, or any number of jobs one after another. */
static enum status parse_json(struct input_cursor *cursor, struct batch_file *out)
{
    while (input_skip_space(cursor)) {
        const uint32_t line = cursor->line;
        json_t *value;
        const enum status status = input_next_json(cursor, &value);

        if (status != STATUS_OK)
            return status;
        if (batch_file_count(out) || input_skip_space(cursor) ||
            (json_is_object(value) && !json_object_get(value, "jobs")))
            batch_file_add(out, line, value);
        else if (json_is_array(value))
            json_object_set_new(out->body, "jobs", value);
        else
            json_object_update_new(out->body, value);
    }
    if (json_is_null(json_object_get(out->body, "defaults")))
        json_object_set_new(out->body, "defaults", json_object());
    return STATUS_OK;
}

enum status batch_file_read(const char *path, struct batch_file *out)
{
    char *text;

    *out = (struct batch_file){json_pack("{s{} s[]}", "defaults", "jobs"), json_array()};
    enum status status = input_read(path, &text);
    if (status != STATUS_OK)
        return status;

    struct input_cursor cursor = {path, text, 1};
    input_skip_space(&cursor);
    status = *cursor.at == '{' || *cursor.at == '[' ? parse_json(&cursor, out)
                                                    : block_list_parse(path, text, out);
    free(text);
    if (status == STATUS_OK && !batch_file_count(out))
        return terminal_fail(STATUS_REFUSED,
                             "%s holds no jobs; give {\"jobs\": [...]}, a JSON job on each line, "
                             "or hex,frequency lines",
                             input_name(path));
    return status;
}

void batch_file_free(struct batch_file *file)
{
    json_decref(file->body);
    json_decref(file->lines);
}
