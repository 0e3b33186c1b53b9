/* The small parsers, the daemon's and the client's files, imports and the fleet's messages. An
 * input's first letter chooses among them. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "client/batch_file.h"
#include "daemon/fleet/protocol.h"
#include "daemon/fleet/report.h"
#include "daemon/fleet/settings.h"
#include "daemon/history/exegesis_document.h"
#include "daemon/history/yaml_json.h"
#include "daemon/http/timestamp.h"
#include "daemon/http/tokens.h"
#include "daemon/measure/event_names.h"
#include "daemon/options.h"
#include "daemon/pool/topology.h"
#include "daemon/store/id.h"
#include "daemon/store/record.h"
#include "proto/bulk_json.h"
#include "proto/job.h"
#include "tests/fuzz/support/fuzz.h"

static const char *text_of(const struct input *input)
{
    return (const char *)input->at;
}

static void round_trip_bytes(const char *text,
                             bool (*parse)(const char *, struct bytes *, struct error *),
                             const struct bytes *expected)
{
    struct bytes again;
    struct error err;

    EXPECT(parse(text, &again, &err), "%s", err.message);
    EXPECT(again.size == expected->size &&
               (!again.size || !memcmp(again.data, expected->data, again.size)),
           "%s", text);
    free(again.data);
}

static void fuzz_bytes(struct input *input)
{
    const bool base64 = fuzz_byte(input) == '6';
    struct bytes bytes;
    struct error err = {0};

    if (!fuzz_outcome((base64 ? hex_parse_base64 : hex_parse_bytes)(text_of(input), &bytes, &err),
                      &err))
        return;
    json_t *const as_hex = hex_bytes_json(bytes.data, bytes.size);
    json_t *const as_base64 = hex_base64_json(bytes.data, bytes.size);

    EXPECT(bytes.size <= input->size, "%zu", bytes.size);
    round_trip_bytes(json_string_value(as_hex), hex_parse_bytes, &bytes);
    round_trip_bytes(json_string_value(as_base64), hex_parse_base64, &bytes);
    json_decref(as_hex);
    json_decref(as_base64);
    free(bytes.data);
}

/* A result's starting registers can be given to another job. */
static void round_trip_registers(const struct register_set *set)
{
    json_t *const json = json_pack("{ss so}", "hex", "90", "registers", registers_to_json(set));
    struct job again;
    struct error err;

    EXPECT(job_parse(json, &again, &err), "%s", err.message);
    for (const struct register_value *at = set->items; set->count && at < set->items + set->count;
         at++) {
        const struct register_value *const found =
            registers_find(&again.registers, at->class, at->index);

        EXPECT(found && !memcmp(found->bytes, at->bytes, sizeof at->bytes), "%s",
               json_dumps(json, 0));
    }
    job_free(&again);
    json_decref(json);
}

static void check_job(json_t *json)
{
    struct job job;
    struct error err = {0};
    uint64_t memory_bytes = 0;

    if (!fuzz_outcome(job_parse(json, &job, &err), &err))
        return;
    fuzz_outcome(job_check_encoding(&job, &err), &err);
    EXPECT(job.controls.timeout_ms && job.controls.timeout_ms <= LIMIT_TIMEOUT_MS, "%u",
           job.controls.timeout_ms);
    for (size_t i = 0; i < job.memory.count; i++) {
        const struct memory_region *const region = &job.memory.regions[i];

        memory_bytes += region->size;
        EXPECT(region->address >= LIMIT_LOWEST_ADDRESS && region->address < LIMIT_ADDRESS_END &&
                   region->size <= LIMIT_ADDRESS_END - region->address && region->fill.size &&
                   memory_bytes <= LIMIT_MEMORY_BYTES,
               "region %zu", i);
    }
    round_trip_registers(&job.registers);
    job_free(&job);
}

/* Our quick ways through JSON agree with jansson. */
static void fuzz_job(struct input *input)
{
    const struct bytes copy = fuzz_copy(input);
    json_t *const json = bulk_json_load((char *)copy.data, copy.size, 0, NULL);
    json_t *const wanted = json_loadb(text_of(input), input->size, 0, NULL);
    char *const ours = bulk_json_dump(json, JSON_COMPACT);
    char *const theirs = json_dumps(wanted, JSON_COMPACT);

    EXPECT(ours && theirs ? !strcmp(ours, theirs) : ours == theirs, "%s", text_of(input));
    if (json)
        check_job(json);
    free(theirs);
    free(ours);
    json_decref(wanted);
    json_decref(json);
    free(copy.data);
}

/* A key=value on each line. */
static void fuzz_job_query(struct input *input)
{
    json_t *const json = json_object();
    struct error err = {0};

    while (input->size) {
        char *const line = fuzz_text(input, '\n'), *value = line;
        const char *const key = strsep(&value, "=");

        fuzz_outcome(job_set_from_text(json, key, value, &err), &err);
        free(line);
    }
    check_job(json);
    json_decref(json);
}

static void fuzz_timestamp(struct input *input)
{
    int64_t unix_us, again;
    char text[64];
    struct tm parts;

    if (!timestamp_parse(text_of(input), &unix_us) || unix_us < 0)
        return;
    gmtime_r(&(time_t){unix_us / 1000000}, &parts);
    const size_t used = strftime(text, sizeof text, "%FT%T", &parts);

    snprintf(text + used, sizeof text - used, ".%06" PRId64 "Z", unix_us % 1000000);
    EXPECT(parts.tm_year + 1900 > 9999 || (timestamp_parse(text, &again) && again == unix_us), "%s",
           text);
}

static void fuzz_id(struct input *input)
{
    const char *const given = text_of(input);
    struct job_ref ref;
    char text[JOB_ID_SIZE];

    if (!id_parse_job(given, &ref) && !id_parse_comparison(given, &ref))
        return;
    id_format(&ref, text);
    EXPECT(!strcmp(text, given), "%s", text);
}

static void fuzz_cpu_list(struct input *input)
{
    cpu_set_t cpus, again;
    char text[5 * CPU_SETSIZE];

    if (!topology_parse_list(text_of(input), &cpus))
        return;
    topology_print_list(&cpus, text, sizeof text);
    EXPECT(topology_parse_list(text, &again) && CPU_EQUAL(&cpus, &again), "%s", text);
}

/* An Authorization header's value on the first line, then the file. */
static void fuzz_tokens(struct input *input)
{
    char *const header = fuzz_text(input, '\n');
    struct tokens tokens = {0};
    struct caller caller;
    struct error err = {0};

    if (fuzz_outcome(tokens_load(fuzz_file(input), &tokens, &err), &err)) {
        EXPECT(tokens.count, "a file without tokens would open the daemon");
        EXPECT(!tokens_identify(&tokens, "Bearer ", &caller), "an empty token");
        if (tokens_identify(&tokens, header, &caller)) {
            json_t *const name = json_string(caller.name);

            EXPECT(name, "%s", caller.name);
            json_decref(name);
        }
    }
    tokens_free(&tokens);
    free(header);
}

static void fuzz_config(struct input *input)
{
    char *argv[] = {"snipbenchd", "--config", (char *)fuzz_file(input), NULL};
    struct options options;
    struct error err = {0};

    if (fuzz_outcome(options_parse(COUNT_OF(argv) - 1, argv, &options, &err), &err))
        EXPECT(*options.listen && *options.db && options.pool.limits.total &&
                   options.http.max_connections,
               "an empty setting");
    options_free(&options);
}

/* A digit for the family of CPUs, then the name. */
static void fuzz_event_name(struct input *input)
{
    const struct event_core core = {.family = event_family_at(fuzz_byte(input) % 16)};
    struct event event;
    struct error err = {0};

    if (fuzz_outcome(event_names_encode(&core, text_of(input), &event, &err), &err))
        EXPECT(event.unavailable[0] || (event.attr.exclude_kernel && event.attr.exclude_hv), "%s",
               event.key);
}

static void fuzz_batch_file(struct input *input)
{
    struct batch_file file;

    if (batch_file_read(fuzz_file(input), &file) == STATUS_OK) {
        const size_t jobs = batch_file_count(&file), lines = json_array_size(file.lines);

        EXPECT(jobs && (!lines || lines == jobs) && json_dumpb(file.body, NULL, 0, 0),
               "%zu jobs on %zu lines", jobs, lines);
    }
    batch_file_free(&file);
}

/* NULL if it is refused. */
static json_t *read_document(const struct yaml_piece *piece, struct error *err)
{
    json_t *const parsed = yaml_json_parse(piece, err);
    json_t *const document = parsed ? exegesis_document_check(parsed, err) : NULL;

    json_decref(parsed);
    fuzz_outcome(document, err);
    return document;
}

/* What was imported is exported as it came. */
static void round_trip_document(json_t *document)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    struct yaml_piece piece;
    struct error err = {0};

    EXPECT(yaml_json_write(out, document) && !fclose(out), "cannot write it");
    EXPECT(yaml_json_cut(&(struct yaml_cutter){text, text + size, 1}, &piece), "%s", text);
    json_t *const again = read_document(&piece, &err);

    EXPECT(json_equal(document, again), "%s in %s", err.message, text);
    json_decref(again);
    free(text);
}

static void fuzz_yaml(struct input *input)
{
    const struct bytes file = fuzz_copy(input);
    struct yaml_cutter cutter = {(char *)file.data, (char *)file.data + file.size, 1};

    for (struct yaml_piece piece; yaml_json_cut(&cutter, &piece);) {
        json_t *const document = read_document(&piece, &(struct error){0});

        if (!document)
            continue;
        json_t *const name = exegesis_document_name(document);

        EXPECT(name && json_string_length(name) <= LIMIT_NAME_BYTES, "its name");
        round_trip_document(document);
        json_decref(name);
        json_decref(document);
    }
    free(file.data);
}

/* What another daemon says of a job can be stored. */
static void fuzz_fleet_report(struct input *input)
{
    json_t *const json = json_loads(text_of(input), 0, NULL);
    const struct job job = {.json = json_object()};
    struct result result = {0};
    struct record record = {0};
    struct error outcome, err = {0};
    const struct ending ending = {.job = &job, .result = &result, .error = &outcome};

    fuzz_outcome(report_check_host(json, &err), &err);
    if (fuzz_outcome(report_read(json, &result, &outcome, &err), &err))
        EXPECT(record_build(&ending, &record), "it cannot be stored");
    record_free(&record);
    result_free(&result);
    json_decref(job.json);
    json_decref(json);
}

static void fuzz_fleet_subject(struct input *input)
{
    struct ticket ticket, again;

    if (!protocol_read_ticket(text_of(input), &ticket))
        return;
    const struct subject subject = protocol_subject(SUBJECT_HELD, &ticket);

    EXPECT(protocol_read_ticket(subject.text, &again) && !protocol_compare_jobs(&ticket, &again) &&
               ticket.attempt == again.attempt,
           "%s", subject.text);
}

static void fuzz_fleet_url(struct input *input)
{
    const struct fleet_settings settings = {.url = (char *)text_of(input), .token = "t"};
    char host[BROKER_HOST_SIZE];
    struct error err = {0};

    fuzz_outcome(settings_check(&settings, host, &err), &err);
}

void fuzz_prepare(void)
{
}

void fuzz_one(struct input *input)
{
    static void (*const parsers[UINT8_MAX + 1])(struct input *) = {
        ['b'] = fuzz_batch_file,    ['c'] = fuzz_config,    ['d'] = fuzz_timestamp,
        ['e'] = fuzz_event_name,    ['h'] = fuzz_bytes,     ['i'] = fuzz_id,
        ['j'] = fuzz_job,           ['p'] = fuzz_cpu_list,  ['q'] = fuzz_job_query,
        ['t'] = fuzz_tokens,        ['y'] = fuzz_yaml,      ['r'] = fuzz_fleet_report,
        ['s'] = fuzz_fleet_subject, ['u'] = fuzz_fleet_url,
    };
    const uint8_t letter = fuzz_byte(input);

    if (parsers[letter])
        parsers[letter](input);
}
