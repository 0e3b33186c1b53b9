#include "daemon/history/import.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/exegesis_document.h"
#include "daemon/history/path.h"
#include "daemon/history/yaml_json.h"
#include "daemon/store/imports.h"
#include "daemon/store/text.h"
#include "proto/macros.h"

/* A job that ends meanwhile waits for at most one such transaction. */
enum { GROUP_JOBS = 64, GROUP_BYTES = 1 << 20 };

struct import {
    struct store *store;
    const struct import_request *request;
    struct job_ref batch;
    json_t *hosts;       /* ids, by cpu_name */
    json_t *occurrences; /* how often each document has come, by hash */
    json_t *rejected;
    uint32_t accepted, stored, rejected_total;
    struct imported_job group[GROUP_JOBS];
    size_t group_count, group_bytes;
};

static bool find_host(struct import *import, const char *cpu_name, int64_t *id, struct error *err)
{
    const char *const hostname = import->request->hostname;

    *id = json_integer_value(json_object_get(import->hosts, cpu_name));
    if (*id)
        return true;

    json_t *const host =
        json_pack("{ss ss sn sn sn sn sn sn sn ss sn}", "hostname", hostname ? hostname : cpu_name,
                  "cpu_model", cpu_name, "vendor", "family", "model", "stepping", "core_type",
                  "microcode", "kernel", "version", "llvm-exegesis", "store_bypass");
    const bool ok = store_add_host(import->store, host, id, err);
    json_decref(host);
    json_object_set_new(import->hosts, cpu_name, json_integer(*id));
    return ok;
}

/* Equal documents in one file are separate runs; in a second file they are the same runs again. */
static bool identify(struct import *import, json_t *document, char hash[HASH_TEXT_SIZE])
{
    json_t *const identity =
        json_pack("[O O? s?]", document, import->request->labels, import->request->hostname);
    char *const text = json_dumps(identity, TEXT_EXACT | JSON_SORT_KEYS);
    char numbered[HASH_TEXT_SIZE + 24];

    json_decref(identity);
    if (!text)
        return false;
    hex_hash(text, strlen(text), hash);
    free(text);

    const json_int_t earlier = json_integer_value(json_object_get(import->occurrences, hash));
    const bool counted =
        json_object_set_new(import->occurrences, hash, json_integer(earlier + 1)) == 0;
    snprintf(numbered, sizeof numbered, "%s %" JSON_INTEGER_FORMAT, hash, earlier);
    hex_hash(numbered, strlen(numbered), hash);
    return counted;
}

static void read_failure(const char *message, struct error *out)
{
    static const struct {
        const char *words;
        enum error_code code;
    } kinds[] = {
        {"Illegal instruction", ERROR_ILLEGAL_INSTRUCTION},
        {"Floating point exception", ERROR_ARITHMETIC_FAULT},
        {"Segmentation fault", ERROR_MEMORY_FAULT},
        {"Bus error", ERROR_MEMORY_FAULT},
        {"breakpoint trap", ERROR_TRAP},
    };
    enum error_code code = *message ? ERROR_UNSUPPORTED : ERROR_NONE;

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasestr(message, kinds[i].words))
            code = kinds[i].code;
    error_set(out, code, "%s", message);
}

static void read_validation(const json_t *measurement, struct result *out)
{
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++) {
        const json_t *const count = json_object_get(
            json_object_get(measurement, "validation_counters"), result_validation_name(i));

        if (count && json_integer_value(count) >= 0)
            out->validation[i].count = (uint64_t)json_integer_value(count);
        else
            snprintf(out->validation[i].unavailable, REASON_SIZE, "not in the imported document");
    }
}

static bool read_result(const json_t *document, struct result *out)
{
    const json_t *const measurements = json_object_get(document, "measurements");
    const size_t instructions = json_array_size(path_member(document, "key.instructions"));
    const json_int_t executed =
        MAX_OF(json_integer_value(json_object_get(document, "min_instructions")),
               json_integer_value(json_object_get(document, "num_repetitions")));
    const json_t *from = NULL;
    size_t index = 0;

    *out = (struct result){
        .cpu = JOB_ANY_CPU,
        .clock = CLOCK_KIND_IMPORTED,
        .repetitions = (uint64_t)MAX_OF(executed, 0) / instructions,
        .details = json_pack("{ss}", "unstable", "imported; llvm-exegesis gives no interval"),
    };
    read_validation(json_array_get(measurements, 0), out);
    json_array_foreach (measurements, index, from) {
        const json_t *const per_snippet = json_object_get(from, "per_snippet_value");
        struct measurement *const to = result_add_measurement(out, path_text(from, "key"));
        if (!to)
            return false;
        to->per_instruction = json_number_value(json_object_get(from, "value"));
        to->per_snippet = per_snippet ? json_number_value(per_snippet)
                                      : to->per_instruction * (double)instructions;
        to->low = to->high = NAN;
        to->sample_count = 1;
    }
    if (out->measurement_count)
        return true;

    struct measurement *const none = result_add_measurement(out, path_text(document, "mode"));
    if (none)
        snprintf(none->unavailable, REASON_SIZE, "the imported document has no measurement");
    return none != NULL;
}

static bool build_record(const struct import *import, json_t *document, struct record *out)
{
    json_t *const name = exegesis_document_name(document);
    struct job job = {
        .json =
            json_pack("{sO sO}", "mode", json_object_get(document, "mode"), "exegesis", document),
        .name = json_string_value(name),
        .labels = import->request->labels,
    };
    struct result result;
    struct error failure;

    while (strcmp(job_mode_name(job.mode), path_text(document, "mode")) != 0)
        job.mode++;
    read_failure(path_text(document, "error"), &failure);
    const bool ok =
        read_result(document, &result) && name && job.json &&
        record_build(&(struct ending){.job = &job, .result = &result, .error = &failure}, out);
    result_free(&result);
    json_decref(job.json);
    json_decref(name);
    return ok;
}

static void free_group(struct import *import)
{
    while (import->group_count)
        record_free(&import->group[--import->group_count].record);
    import->group_bytes = 0;
}

static bool store_group(struct import *import, struct error *err)
{
    const bool ok = !import->group_count ||
                    store_import(import->store, import->batch.submission, &import->request->arrival,
                                 import->group, import->group_count, &import->stored, err);

    free_group(import);
    return ok;
}

static bool accept_document(struct import *import, json_t *document, struct error *err)
{
    struct imported_job *const job = &import->group[import->group_count++];

    *job = (struct imported_job){0};
    if (!find_host(import, path_text(document, "cpu_name"), &job->host, err))
        return false;
    if (!identify(import, document, job->hash) || !build_record(import, document, &job->record))
        return error_out_of_memory(err);
    import->accepted++;
    import->group_bytes += job->record.bytes;
    return (import->group_count < GROUP_JOBS && import->group_bytes < GROUP_BYTES) ||
           store_group(import, err);
}

static json_t *read_document(const struct import *import, const struct yaml_piece *piece,
                             struct error *why)
{
    if (piece->size > LIMIT_IMPORT_DOCUMENT_BYTES) {
        error_set(why, ERROR_INVALID, "the document is over %d MiB",
                  LIMIT_IMPORT_DOCUMENT_BYTES >> 20);
        return NULL;
    }

    json_t *const parsed = yaml_json_parse(piece, why);
    json_t *const document = parsed ? exegesis_document_check(parsed, why) : NULL;
    json_decref(parsed);
    if (!document || json_object_size(import->hosts) < LIMIT_IMPORT_CPUS ||
        json_object_get(import->hosts, path_text(document, "cpu_name")))
        return document;
    error_set(why, ERROR_INVALID, "cpu_name: a file has at most %d CPUs; split it",
              LIMIT_IMPORT_CPUS);
    json_decref(document);
    return NULL;
}

static bool take_piece(struct import *import, const struct yaml_piece *piece, struct error *err)
{
    const uint32_t index = import->accepted + import->rejected_total;
    struct error why;
    json_t *const document = read_document(import, piece, &why);

    if (document) {
        const bool ok = accept_document(import, document, err);
        json_decref(document);
        return ok;
    }
    if (import->rejected_total++ < LIMIT_IMPORT_REJECTIONS)
        json_array_append_new(import->rejected, json_pack("{si si ss}", "index", (int)index, "line",
                                                          (int)(why.line ? why.line : piece->line),
                                                          "detail", why.message));
    return true;
}

static struct yaml_cutter cutter_for(const struct import_request *request)
{
    return (struct yaml_cutter){
        .at = request->text, .end = request->text + request->size, .line = 1};
}

static bool check_file(const struct import_request *request, struct error *err)
{
    struct yaml_cutter cutter = cutter_for(request);
    struct yaml_piece piece;
    uint32_t count = 0;

    if (memchr(request->text, '\0', MIN_OF(request->size, 4)))
        return error_set(err, ERROR_INVALID, "the file is binary or UTF-16; save it as UTF-8");
    if (request->size > strlen("---m") && !memcmp(request->text, "---m", strlen("---m")))
        return error_set(err, ERROR_INVALID,
                         "the file has lost its line breaks; send it with --data-binary, not -d");
    while (count <= LIMIT_BATCH_JOBS && yaml_json_cut(&cutter, &piece))
        count++;
    if (count > LIMIT_BATCH_JOBS)
        return error_set(err, ERROR_TOO_LARGE, "a file has at most %d documents; split it",
                         LIMIT_BATCH_JOBS);
    return count || error_set(err, ERROR_INVALID,
                              "the body has no document; send the YAML that llvm-exegesis wrote");
}

json_t *import_exegesis(struct store *store, const struct import_request *request,
                        struct error *err)
{
    struct import import = {.store = store,
                            .request = request,
                            .batch = id_create(POSITION_WHOLE_BATCH),
                            .hosts = json_object(),
                            .occurrences = json_object(),
                            .rejected = json_array()};
    struct yaml_cutter cutter = cutter_for(request);
    struct yaml_piece piece;
    json_t *report = NULL;
    bool ok = check_file(request, err);

    while (ok && yaml_json_cut(&cutter, &piece))
        ok = take_piece(&import, &piece, err);
    if (ok && store_group(&import, err)) {
        report = json_pack("{si si si sO ss?}", "stored", (int)import.stored, "duplicates",
                           (int)(import.accepted - import.stored), "rejected_total",
                           (int)import.rejected_total, "rejected", import.rejected, "batch",
                           import.stored ? import.batch.submission : NULL);
        if (!report)
            error_out_of_memory(err);
    }
    free_group(&import);
    json_decref(import.hosts);
    json_decref(import.occurrences);
    json_decref(import.rejected);
    return report;
}
