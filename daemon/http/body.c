#include "daemon/http/body.h"

#include <stdlib.h>
#include <string.h>

#include "proto/array.h"
#include "proto/bulk_json.h"
#include "proto/defaults.h"
#include "proto/macros.h"

#define BATCH_FORM                                                                                 \
    "a batch is {\"defaults\": {...}, \"jobs\": [...]}, or one job a line with Content-Type: "     \
    "application/x-ndjson"

/* jansson reads each value; this walks only the brackets and commas around a batch's jobs. */
struct scanner {
    const char *start, *at, *end;
};

static uint32_t line_of(const char *start, const char *at)
{
    uint32_t line = 1;

    for (; start < at; start++)
        line += *start == '\n';
    return line;
}

static bool at_line(struct error *err, uint32_t line)
{
    const struct error cause = *err;

    error_set(err, cause.code, "line %u: %s", line, cause.message);
    memcpy(err->pointer, cause.pointer, sizeof err->pointer);
    err->line = line;
    return false;
}

static bool refuse_here(const struct scanner *scanner, const char *complaint, struct error *err)
{
    error_set(err, ERROR_INVALID, "%s", complaint);
    return at_line(err, line_of(scanner->start, scanner->at));
}

/* Moves past white space. False at the end. */
static bool has_more(struct scanner *scanner)
{
    while (scanner->at < scanner->end && *scanner->at && strchr(" \t\r\n", *scanner->at))
        scanner->at++;
    return scanner->at < scanner->end;
}

static bool take(struct scanner *scanner, char wanted)
{
    if (!has_more(scanner) || *scanner->at != wanted)
        return false;
    scanner->at++;
    return true;
}

static const char *cure_for(const json_error_t *fault)
{
    switch (json_error_code(fault)) {
    case json_error_numeric_overflow:
        return "give large numbers as hex strings";
    case json_error_invalid_utf8:
        return "save the text as UTF-8";
    case json_error_duplicate_key:
        return "give each field once";
    case json_error_null_character:
        return "remove the NUL";
    default:
        return "send plain JSON, with double quotes and no comments or trailing commas";
    }
}

static json_t *take_value(struct scanner *scanner, struct error *err)
{
    const size_t left = (size_t)(scanner->end - scanner->at);
    const size_t size = MIN_OF(left, LIMIT_JOB_BODY_BYTES);
    json_error_t fault;
    json_t *const value =
        bulk_json_load(scanner->at, size,
                       JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &fault);

    if (value) {
        scanner->at += fault.position;
        return value;
    }
    if (size < left && (size_t)fault.position >= size)
        error_set(err, ERROR_TOO_LARGE, "a job is over %d MiB", LIMIT_JOB_BODY_BYTES >> 20);
    else
        error_set(err, ERROR_INVALID, "not JSON: %s; %s", fault.text, cure_for(&fault));
    at_line(err, line_of(scanner->start, scanner->at) + (uint32_t)MAX_OF(fault.line, 1) - 1);
    return NULL;
}

json_t *body_parse_job(const char *text, size_t size, struct error *err)
{
    struct scanner scanner = {text, text, text + size};

    if (!has_more(&scanner) || *scanner.at != '{') {
        error_set(err, ERROR_INVALID,
                  "the body is not a JSON object; send {\"asm\": \"nop\"}, or plain assembly "
                  "with Content-Type: text/x-asm");
        return NULL;
    }
    json_t *const value = take_value(&scanner, err);
    if (!value || !has_more(&scanner))
        return value;
    json_decref(value);
    refuse_here(&scanner, "text follows the job; post several jobs to /v1/batches", err);
    return NULL;
}

bool body_add_entry(struct batch *batch, const struct batch_entry *entry, struct error *err)
{
    if (batch->count == LIMIT_BATCH_JOBS)
        return error_set(err, ERROR_TOO_LARGE, "a batch has at most %d jobs; split it",
                         LIMIT_BATCH_JOBS);

    struct batch_entry *const grown = array_make_room(batch->entries, batch->count, sizeof *grown);
    if (!grown)
        return error_out_of_memory(err);
    batch->entries = grown;
    batch->entries[batch->count++] = *entry;
    return true;
}

/* Reads one job's JSON, which the caller owns, and notes where it is. */
static json_t *take_entry(struct scanner *scanner, struct batch *batch, struct error *err)
{
    has_more(scanner);

    struct batch_entry entry = {.text = scanner->at};
    json_t *const job = take_value(scanner, err);
    entry.size = (uint32_t)(scanner->at - entry.text);
    if (job && body_add_entry(batch, &entry, err))
        return job;
    json_decref(job);
    return NULL;
}

static bool take_jobs(struct scanner *scanner, struct batch *batch, struct error *err)
{
    if (!take(scanner, '['))
        return error_invalid(err, "/jobs", "jobs: give a list of jobs, in [ ]");
    if (take(scanner, ']'))
        return true;
    do {
        json_t *const job = take_entry(scanner, batch, err);
        if (!job)
            return false;
        json_decref(job);
    } while (take(scanner, ','));
    return take(scanner, ']') ||
           refuse_here(scanner, "not JSON: ',' or ']' must follow a job", err);
}

static bool take_defaults(struct scanner *scanner, struct batch *batch, struct error *err)
{
    batch->defaults = take_value(scanner, err);
    if (!batch->defaults)
        return false;
    return json_is_object(batch->defaults) || json_is_null(batch->defaults) ||
           error_invalid(err, "/defaults", "defaults: give an object of job fields");
}

static bool take_member(struct scanner *scanner, struct batch *batch, struct error *err)
{
    json_t *const key = take_value(scanner, err);
    const char *const name = json_string_value(key);
    bool ok = false;

    if (!key)
        return false;
    if (!name || !take(scanner, ':')) {
        refuse_here(scanner, "not JSON: " BATCH_FORM, err);
    } else if (!strcmp(name, "jobs") && !batch->count) {
        ok = take_jobs(scanner, batch, err);
    } else if (!strcmp(name, "defaults") && !batch->defaults) {
        ok = take_defaults(scanner, batch, err);
    } else {
        error_set(err, ERROR_INVALID, "unknown or repeated field; " BATCH_FORM);
        error_locate_member(err, "", name);
    }
    json_decref(key);
    return ok;
}

/* Blames the defaults for a field that the job got from them. */
static bool locate_in_batch(const struct batch *batch, uint32_t index, struct error *err)
{
    const struct error cause = *err;
    const struct batch_entry *const entry = &batch->entries[index];
    json_t *const own = bulk_json_load(entry->text, entry->size, JSON_DECODE_ANY, NULL);
    const char *const field = cause.pointer + (cause.pointer[0] == '/');
    const size_t length = strcspn(field, "/");
    const bool inherited =
        !json_object_getn(own, field, length) && json_object_getn(batch->defaults, field, length);

    json_decref(own);
    if (inherited)
        error_locate(err, "/defaults");
    else
        error_locate(err, "/jobs/%u", index);
    const size_t used = strlen(err->pointer);
    snprintf(err->pointer + used, sizeof err->pointer - used, "%s", cause.pointer);
    return false;
}

/* A second pass, since the defaults may follow the jobs. start is NULL unless the text
 * is NDJSON. */
static bool check_entries(struct batch *batch, const char *start, job_checker *check, void *context,
                          struct error *err)
{
    if (!batch->count)
        return error_invalid(err, "/jobs", "the batch has no jobs; " BATCH_FORM);
    if (!json_object_size(batch->defaults)) {
        json_decref(batch->defaults);
        batch->defaults = NULL;
    }
    if (json_dumpb(batch->defaults, NULL, 0, JSON_COMPACT) * batch->count >
        LIMIT_BATCH_DEFAULTS_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the defaults, once for each job, are over %d MiB; split the batch",
                         LIMIT_BATCH_DEFAULTS_BYTES >> 20);
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct batch_entry *const entry = &batch->entries[i];
        json_t *const job = bulk_json_load(entry->text, entry->size, JSON_DECODE_ANY, NULL);
        const bool ok = job && defaults_apply(batch->defaults, job)
                            ? check(context, job, entry, err)
                            : error_out_of_memory(err);
        json_decref(job);
        if (!ok)
            return start ? at_line(err, line_of(start, entry->text))
                         : locate_in_batch(batch, i, err);
    }
    return true;
}

bool body_parse_batch(const char *text, size_t size, job_checker *check, void *context,
                      struct batch *out, struct error *err)
{
    struct scanner scanner = {text, text, text + size};

    if (!take(&scanner, '{'))
        return error_set(err, ERROR_INVALID, BATCH_FORM);
    if (!take(&scanner, '}')) {
        do {
            if (!take_member(&scanner, out, err))
                return false;
        } while (take(&scanner, ','));
        if (!take(&scanner, '}'))
            return refuse_here(&scanner, "not JSON: ',' or '}' must follow a field", err);
    }
    if (has_more(&scanner))
        return refuse_here(&scanner, "text follows the batch; " BATCH_FORM, err);
    return check_entries(out, NULL, check, context, err);
}

bool body_parse_ndjson(const char *text, size_t size, job_checker *check, void *context,
                       struct batch *out, struct error *err)
{
    struct scanner scanner = {text, text, text + size};

    while (has_more(&scanner)) {
        const char *const start = scanner.at;
        json_t *const job = take_entry(&scanner, out, err);
        if (!job) {
            /* jansson may notice a missing brace only on the next line. */
            const uint32_t line = line_of(text, start);
            if (err->line > line) {
                error_set(err, err->code, "the job that starts here breaks on %s", err->message);
                at_line(err, line);
            }
            return false;
        }
        json_decref(job);
    }
    return check_entries(out, text, check, context, err);
}

void body_free_batch(struct batch *batch)
{
    json_decref(batch->defaults);
    free(batch->entries);
    *batch = (struct batch){0};
}
