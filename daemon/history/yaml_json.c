#include "daemon/history/yaml_json.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "proto/limits.h"
#include "proto/macros.h"

enum { MAX_DEPTH = 8, FLOW_DEPTH = 2 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* llvm-exegesis prints this among its documents whenever it keeps the snippet's object. */
#define OBJECT_NOTICE "Check generated assembly with: "

/* ---- Cutting */

enum line_kind { LINE_EMPTY, LINE_START, LINE_END, LINE_CONTENT };

static bool starts_with(const char *text, const char *end, const char *prefix)
{
    return (size_t)(end - text) >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

static bool is_marker(const char *text, const char *end, const char *marker)
{
    return starts_with(text, end, marker) && (text + 3 == end || isspace((unsigned char)text[3]));
}

/* Whether the rest of the line is more than a comment, or the end-of-file mark of DOS. */
static bool has_content(const char *text, const char *end)
{
    while (text < end && (*text == ' ' || *text == '\t' || *text == '\x1a'))
        text++;
    return text < end && !strchr("#\r\n", *text ? *text : '0');
}

static enum line_kind classify(const char *text, const char *end)
{
    if (is_marker(text, end, "---"))
        return LINE_START;
    if (is_marker(text, end, "..."))
        return LINE_END;
    if (starts_with(text, end, OBJECT_NOTICE))
        return LINE_EMPTY;
    return has_content(text, end) && *text != '%' ? LINE_CONTENT : LINE_EMPTY;
}

static void skip_line(struct yaml_cutter *cutter)
{
    while (cutter->at < cutter->end && *cutter->at != '\n' && *cutter->at != '\r')
        cutter->at++;
    cutter->at += starts_with(cutter->at, cutter->end, "\r\n") ? 2 : cutter->at < cutter->end;
    cutter->line++;
}

bool yaml_json_cut(struct yaml_cutter *cutter, struct yaml_piece *out)
{
    bool filled = false;

    for (*out = (struct yaml_piece){0}; cutter->at < cutter->end;) {
        /* Files that were joined have a mark at the start of each part. */
        if (starts_with(cutter->at, cutter->end, BYTE_ORDER_MARK))
            cutter->at += strlen(BYTE_ORDER_MARK);

        const enum line_kind kind = classify(cutter->at, cutter->end);
        if (filled && (kind == LINE_START || kind == LINE_END))
            break;
        if (kind == LINE_START || (kind == LINE_CONTENT && !out->text))
            *out = (struct yaml_piece){.text = cutter->at, .line = cutter->line};
        else if (kind == LINE_END)
            out->text = NULL;
        const bool adds = kind == LINE_CONTENT ||
                          (kind == LINE_START && has_content(cutter->at + 3, cutter->end));
        skip_line(cutter);
        if (adds)
            out->size = (size_t)(cutter->at - out->text);
        filled = filled || adds;
    }
    return filled;
}

/* ---- Parsing */

struct builder {
    json_t *root;
    json_t *open[MAX_DEPTH]; /* borrowed from root */
    size_t depth, values;
    json_t *key; /* that waits for its value */
};

/* Takes over value. Returns a complaint, or NULL. */
static const char *place(struct builder *builder, json_t *value)
{
    json_t *const parent = builder->depth ? builder->open[builder->depth - 1] : NULL;

    if (!parent) {
        builder->root = value;
    } else if (json_is_array(parent)) {
        json_array_append_new(parent, value);
    } else if (builder->key) {
        json_object_set_new(parent, json_string_value(builder->key), value);
        json_decref(builder->key);
        builder->key = NULL;
    } else {
        builder->key = value;
        if (!json_is_string(value))
            return "a key must be plain text";
        if (json_object_get(parent, json_string_value(value)))
            return "this key comes twice; a line \"---\" must start each document";
    }
    return NULL;
}

static const char *take_event(struct builder *builder, const yaml_event_t *event)
{
    const bool mapping = event->type == YAML_MAPPING_START_EVENT;
    const bool opens = mapping || event->type == YAML_SEQUENCE_START_EVENT;

    if (event->type == YAML_ALIAS_EVENT)
        return "aliases (*name) are not read; write the value out";
    if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT)
        builder->depth--;
    if (!opens && event->type != YAML_SCALAR_EVENT)
        return NULL;
    if (!builder->depth && builder->root)
        return "a second document starts inside this line";
    if (opens && builder->depth == MAX_DEPTH)
        return "the nesting is too deep";
    if (++builder->values > LIMIT_IMPORT_DOCUMENT_VALUES)
        return "the document has too many values";
    if (!opens && strlen((const char *)event->data.scalar.value) != event->data.scalar.length)
        return "text cannot hold a NUL";

    json_t *const value = !opens    ? json_string((const char *)event->data.scalar.value)
                          : mapping ? json_object()
                                    : json_array();
    const char *const complaint = value ? place(builder, value) : "text must be UTF-8";
    if (opens && !complaint)
        builder->open[builder->depth++] = value;
    return complaint;
}

static bool refuse(const struct yaml_piece *piece, size_t line, const char *kind,
                   const char *complaint, struct error *err)
{
    error_set(err, ERROR_INVALID, "%s%s", kind, complaint);
    err->line = piece->line + (uint32_t)line;
    return false;
}

static bool read_events(yaml_parser_t *parser, const struct yaml_piece *piece,
                        struct builder *builder, struct error *err)
{
    for (yaml_event_t event; yaml_parser_parse(parser, &event);) {
        const bool ended = event.type == YAML_STREAM_END_EVENT;
        const char *const complaint =
            ended && !builder->root ? "the document is empty" : take_event(builder, &event);
        const size_t line = event.start_mark.line;

        yaml_event_delete(&event);
        if (complaint || ended)
            return !complaint || refuse(piece, line, "", complaint, err);
    }
    if (!parser->problem)
        return error_out_of_memory(err);
    return refuse(piece, parser->problem_mark.line,
                  parser->error == YAML_READER_ERROR ? "not text in UTF-8: " : "not YAML: ",
                  parser->problem, err);
}

json_t *yaml_json_parse(const struct yaml_piece *piece, struct error *err)
{
    struct builder builder = {0};
    yaml_parser_t parser;

    if (!yaml_parser_initialize(&parser)) {
        error_out_of_memory(err);
        return NULL;
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)piece->text, piece->size);
    const bool ok = read_events(&parser, piece, &builder, err);
    yaml_parser_delete(&parser);
    json_decref(builder.key);
    if (ok)
        return builder.root;
    json_decref(builder.root);
    return NULL;
}

/* ---- Writing */

static yaml_scalar_style_t style_of(const char *text)
{
    static const char *const typed[] = {"true", "false", "null", "yes", "no",
                                        "on",   "off",   "y",    "n"};
    bool word = islower((unsigned char)text[0]);

    for (const char *at = text; *at; at++) {
        /* LLVM's reader does not unfold lines inside single quotes. */
        if (!isprint((unsigned char)*at))
            return YAML_DOUBLE_QUOTED_SCALAR_STYLE;
        word = word && (isalnum((unsigned char)*at) || *at == '_' || *at == '-');
    }
    for (size_t i = 0; word && i < COUNT_OF(typed); i++)
        word = strcmp(text, typed[i]) != 0;
    return word ? YAML_PLAIN_SCALAR_STYLE : YAML_SINGLE_QUOTED_SCALAR_STYLE;
}

static int add_text(yaml_document_t *document, const char *text, yaml_scalar_style_t style)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1, style);
}

static int add_number(yaml_document_t *document, const json_t *number)
{
    char digits[32], text[sizeof digits + 2];

    if (json_is_integer(number))
        snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else
        snprintf(digits, sizeof digits, "%.15g", json_real_value(number));

    /* To YAML 1.1, 1e-05 is text and 1.0e-05 a number. */
    const size_t whole = strcspn(digits, ".e");
    snprintf(text, sizeof text, "%.*s%s%s", (int)whole, digits, digits[whole] == 'e' ? ".0" : "",
             digits + whole);
    return add_text(document, text, YAML_PLAIN_SCALAR_STYLE);
}

/* The node's number; 0 when out of memory. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the documents that we build
static int add_node(yaml_document_t *document, json_t *json, int depth)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t index = 0;

    if (json_is_string(json))
        return add_text(document, json_string_value(json), style_of(json_string_value(json)));
    if (json_is_number(json))
        return add_number(document, json);

    const int node =
        json_is_array(json)
            ? yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE)
            : yaml_document_add_mapping(document, NULL,
                                        depth >= FLOW_DEPTH ? YAML_FLOW_MAPPING_STYLE
                                                            : YAML_BLOCK_MAPPING_STYLE);
    json_array_foreach (json, index, value) {
        const int item = node ? add_node(document, value, depth + 1) : 0;
        if (!item || !yaml_document_append_sequence_item(document, node, item))
            return 0;
    }
    json_object_foreach (json, key, value) {
        const int name = node ? add_text(document, key, style_of(key)) : 0;
        const int member = name ? add_node(document, value, depth + 1) : 0;
        if (!member || !yaml_document_append_mapping_pair(document, node, name, member))
            return 0;
    }
    return node;
}

bool yaml_json_write(FILE *out, json_t *json)
{
    yaml_emitter_t emitter;
    yaml_document_t document;
    bool ok = false;

    if (!yaml_emitter_initialize(&emitter))
        return false;
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_width(&emitter, -1);
    if (yaml_document_initialize(&document, NULL, NULL, NULL, 0, 0)) {
        /* Dumping deletes the document. */
        if (add_node(&document, json, 0))
            ok = yaml_emitter_dump(&emitter, &document) && yaml_emitter_flush(&emitter);
        else
            yaml_document_delete(&document);
    }
    yaml_emitter_delete(&emitter);
    return ok;
}
