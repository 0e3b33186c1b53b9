#include "client/block_list.h"

#include <stdlib.h>
#include <string.h>

#include "client/input.h"
#include "client/terminal.h"
#include "proto/hex.h"
#include "proto/spelling.h"

#define SEPARATORS ",;\t|"

enum { MAX_CELLS = 64, NO_COLUMN = MAX_CELLS };

struct row {
    char *cells[MAX_CELLS];
    size_t count; /* up to the last cell that holds something */
    char separator;
    bool quoted; /* at its end */
};

struct reader {
    const char *path;
    uint32_t line;
    char separator; /* the header's; without one, each row's first */
    size_t header_cells;
    size_t hex, frequency, name; /* columns */
    struct batch_file *out;
};

static size_t padding_length(const char *text)
{
    return *text && strchr(" \t\"'\x1a", *text) ? 1 : spelling_odd_space_length(text);
}

/* Drops space and quotes, and the ="..." with which a spreadsheet is told to keep text. */
static char *trim(char *cell)
{
    for (size_t skip; (skip = *cell == '=' ? 1 : padding_length(cell));)
        cell += skip;

    char *end = cell;
    for (char *at = cell; *at;) {
        const size_t skip = padding_length(at);
        at += skip ? skip : 1;
        end = skip ? end : at;
    }
    *end = '\0';
    return cell;
}

static struct row split(char *line, char separator)
{
    struct row row = {.separator = separator};
    size_t index = 0;

    for (char *at = line, *cell = line; index < MAX_CELLS; at++) {
        const char character = *at;

        row.quoted ^= character == '"';
        if (!row.separator && !row.quoted && character && strchr(SEPARATORS, character))
            row.separator = character;
        if (character && (row.quoted || character != row.separator))
            continue;
        *at = '\0';
        row.cells[index] = trim(cell);
        if (*row.cells[index++])
            row.count = index;
        if (!character)
            break;
        cell = at + 1;
    }
    return row;
}

static char *cell_at(const struct row *row, size_t column)
{
    return column < row->count && *row->cells[column] ? row->cells[column] : NULL;
}

static size_t find_column(const struct row *row, const char *const *titles)
{
    for (; *titles; titles++)
        for (size_t i = 0; i < row->count; i++)
            if (strcasecmp(row->cells[i], *titles) == 0)
                return i;
    return NO_COLUMN;
}

#define TITLES(...) ((const char *const[]){__VA_ARGS__, NULL})

static size_t hex_column(const struct row *row)
{
    return find_column(row, TITLES("hex", "code", "bytes", "block"));
}

static void read_header(struct reader *reader, const struct row *row)
{
    reader->separator = row->separator;
    reader->header_cells = row->count;
    reader->hex = hex_column(row);
    reader->name = find_column(row, TITLES("name"));
    reader->frequency = find_column(row, TITLES("frequency", "freq", "weight", "count"));
    if (reader->frequency == NO_COLUMN && row->count == 2 && reader->hex == 0 && reader->name != 1)
        reader->frequency = 1;
}

static bool is_hex(const char *cell)
{
    struct bytes bytes;
    struct error err;

    if (!cell || !hex_parse_bytes(cell, &bytes, &err))
        return false;
    free(bytes.data);
    return bytes.size > 0;
}

/* Some locales group the digits with a non-breaking space. */
static bool is_frequency(const char *cell)
{
    if (!cell || !strpbrk(cell, "0123456789"))
        return false;
    for (size_t length;
         (length = strspn(cell, "0123456789.,eE+-% ") ?: spelling_odd_space_length(cell));)
        cell += length;
    return !*cell;
}

/* Whether a row above the first block is a title, and no block with a typo. */
static bool is_title(const struct reader *reader, const struct row *row)
{
    return !reader->header_cells && !batch_file_count(reader->out) && !is_hex(cell_at(row, 0)) &&
           !is_frequency(cell_at(row, 1)) && !is_frequency(cell_at(row, 0));
}

/* Blank lines, comments, Markdown's code fences and a spreadsheet's sum. */
static bool is_decoration(const struct reader *reader, const struct row *row)
{
    const char *const hex = cell_at(row, reader->hex);

    return !row->count || strspn(row->cells[0], "#`") ||
           strcasecmp(hex ? hex : row->cells[0], "total") == 0;
}

static enum status add_block(struct reader *reader, const struct row *row)
{
    const char *const hex = cell_at(row, reader->hex);
    char *const frequency = cell_at(row, reader->frequency);

    if (row->quoted)
        return terminal_fail(STATUS_REFUSED,
                             "%s, line %u: a quote is not closed; keep each block on one line",
                             input_name(reader->path), reader->line);
    if (row->count > (reader->header_cells ? reader->header_cells : 2))
        return terminal_fail(STATUS_REFUSED,
                             "%s, line %u: %zu columns are too many; give hex,frequency, or name "
                             "every column in a header row, the code's as \"hex\"",
                             input_name(reader->path), reader->line, row->count);
    if (frequency && !is_frequency(frequency))
        return terminal_fail(STATUS_REFUSED,
                             "%s, line %u: the frequency \"%.40s\" is no number; give "
                             "hex,frequency, or name the columns in a header row",
                             input_name(reader->path), reader->line, frequency);
    batch_file_add(reader->out, reader->line,
                   json_pack("{ss ss* so*}", "hex", hex ? hex : "", "name",
                             cell_at(row, reader->name), "labels",
                             frequency ? json_pack("{ss}", "frequency", frequency) : NULL));
    return STATUS_OK;
}

enum status block_list_parse(const char *path, char *text, struct batch_file *out)
{
    struct reader reader = {.path = path, .frequency = 1, .name = NO_COLUMN, .out = out};
    uint32_t last_title = 0;
    enum status status = STATUS_OK;

    for (char *line; status == STATUS_OK && (line = strsep(&text, "\n"));) {
        reader.line++;
        line += strspn(line, reader.separator ? " " : " \t");

        const struct row row = split(line, reader.separator);
        if (is_decoration(&reader, &row))
            continue;
        if (strspn(row.cells[0], "{[") && is_title(&reader, &row))
            return terminal_fail(STATUS_REFUSED,
                                 "%s, line %u: JSON must start the file; remove the text above it",
                                 input_name(path), reader.line);
        if (hex_column(&row) != NO_COLUMN &&
            (!reader.header_cells || !is_hex(cell_at(&row, reader.hex))))
            read_header(&reader, &row); /* files that were joined have several */
        else if (is_title(&reader, &row))
            last_title = reader.line;
        else
            status = add_block(&reader, &row);
    }
    if (status == STATUS_OK && last_title && !reader.header_cells && batch_file_count(out))
        terminal_note("%s: the text up to line %u is not hex, and was taken for a heading",
                      input_name(path), last_title);
    return status;
}
