/* llvm-exegesis's YAML. Documents wait in a group, so that one run of llvm-mc names many. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/form.h"
#include "daemon/history/export_format.h"
#include "daemon/history/llvm_names.h"
#include "daemon/history/yaml_json.h"
#include "proto/macros.h"

enum { GROUP_DOCUMENTS = 500, GROUP_CODE_BYTES = 32 << 10, FIRST_LLVM_WITH_COUNTERS = 19 };

enum omission { NO_CODE, TOO_LONG, OTHER_MODE, OTHER_CPU, UNKNOWN_CODE, OMISSION_COUNT };

struct exegesis {
    struct llvm_names *names;   /* NULL until there is code to name */
    json_t *waiting, *snippets; /* documents, and the hex of each */
    size_t code_bytes;
    const char *mode; /* of the file; NULL until a result decides it */
    json_t *cpu;      /* likewise: its name, model and core type */
    int64_t omitted[OMISSION_COUNT];
};

/* A job of mode uops has an inverse throughput too. */
static const enum job_mode modes[] = {MODE_UOPS, MODE_LATENCY, MODE_INVERSE_THROUGHPUT};

/* llvm-exegesis reports the cycles of a snippet file under whichever of these it was asked for. */
static const json_t *measurement_for(const json_t *job, const char *mode)
{
    const json_t *const own = export_find(job, mode);

    return own || !export_key_is_cycles(mode) ? own : export_find(job, job_mode_name(MODE_CYCLES));
}

static const char *own_mode(const json_t *job)
{
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (export_find(job, job_mode_name(modes[i])))
            return job_mode_name(modes[i]);
    return job_mode_name(MODE_LATENCY);
}

static json_t *initial_values(const json_t *job)
{
    json_t *const values = json_array();
    const char *name = NULL;
    const json_t *value = NULL;

    json_object_foreach (path_member(job, "result.start.registers"), name, value) {
        struct register_value known;
        struct error ignored;
        char upper[REGISTER_NAME_SIZE] = "";

        if (!register_lookup(name, &known, &ignored) || known.class == REGISTER_SEGMENT_BASE)
            continue;
        for (size_t i = 0; name[i] && i < sizeof upper - 1; i++)
            upper[i] = (char)toupper((unsigned char)name[i]);
        json_array_append_new(values, json_sprintf("%s=%s",
                                                   known.class == REGISTER_FLAGS ? "EFLAGS" : upper,
                                                   json_string_value(value)));
    }
    return values;
}

/* NULL if none was read. */
static json_t *validation_counters(const json_t *job)
{
    json_t *counters = NULL;

    for (enum validation_counter i = 0; i < VALIDATION_HARDWARE_COUNT; i++) {
        const char *const name = result_validation_name(i);
        json_t *const count = json_object_get(path_member(job, "result.validation"), name);
        if (!json_is_integer(count))
            continue;
        counters = counters ? counters : json_object();
        json_object_set(counters, name, count);
    }
    return counters;
}

/* Takes over counters. */
static void add_measurement(json_t *list, const char *key, const json_t *from, size_t instructions,
                            json_t *counters)
{
    const double per_snippet = path_number(from, "per_snippet");
    const double counted = path_number(from, "per_instruction");

    json_array_append_new(
        list, json_pack("{ss sf sf so*}", "key", key, "value",
                        isfinite(counted) ? counted : per_snippet / (double)instructions,
                        "per_snippet_value", per_snippet, "validation_counters", counters));
}

static json_t *measurements_of(const json_t *job, const char *mode, size_t instructions,
                               json_t *counters)
{
    json_t *const list = json_array();
    const bool uops = !export_key_is_cycles(mode);
    const json_t *other = NULL;
    size_t index = 0;

    add_measurement(list, uops ? "NumMicroOps" : mode, measurement_for(job, mode), instructions,
                    counters);
    json_array_foreach (path_member(job, "result.measurements"), index, other) {
        const char *const key = path_text(other, "key");
        if (uops && (!strncmp(key, "port_", 5) || !strncmp(key, "fp_pipe_", 8)) &&
            isfinite(path_number(other, "per_snippet")))
            add_measurement(list, key, other, instructions, NULL);
    }
    return list;
}

/* What a document is about. */
struct specimen {
    const json_t *snippet; /* the code that ran: an object with "hex" */
    json_t *named;         /* the hex of what goes into key.instructions; owned */
    size_t instructions;   /* in named */
    bool whole;            /* the result's starting state and counters are this snippet's */
    bool bound;
};

/* The first instruction of this form, else of its mnemonic: the rest are partners and copies. */
static json_t *instruction_under_test(const char *hex, const json_t *form)
{
    const char *const text = path_text(form, "text");
    const char *const mnemonic = path_text(form, "mnemonic");
    struct bytes code = {0};
    struct encoding encoding;
    struct error ignored;
    json_t *found = NULL;
    bool exact = false;

    if (!hex || !text || !mnemonic || !hex_parse_bytes(hex, &code, &ignored))
        return NULL;
    for (struct bytes rest = code; !exact && rest.size && encoding_read(&rest, &encoding);
         rest = (struct bytes){rest.data + encoding.decoded.length,
                               rest.size - encoding.decoded.length}) {
        struct form other;

        form_describe(&encoding, &other);
        exact = !strcmp(other.text, text);
        if (exact || (!found && !strcmp(other.mnemonic, mnemonic))) {
            json_decref(found);
            found = hex_bytes_json(rest.data, encoding.decoded.length);
        }
    }
    free(code.data);
    return found;
}

static struct specimen find_specimen(const json_t *job, const char *mode)
{
    const json_t *const result = json_object_get(job, "result");
    const json_t *const code = json_object_get(result, "code");
    const json_t *const form = json_object_get(result, "form");

    if (!form)
        return (struct specimen){.snippet = code,
                                 .named = json_incref(json_object_get(code, "hex")),
                                 .instructions =
                                     json_array_size(json_object_get(code, "instructions")),
                                 .whole = true};

    const bool chain = !strcmp(mode, job_mode_name(MODE_LATENCY));
    const json_t *const finding = json_object_get(result, chain ? "latency" : "inverse_throughput");
    const json_t *const snippet = chain ? code : finding;
    const char *const bound = path_text(finding, "bound");
    return (struct specimen){.snippet = snippet,
                             .named = instruction_under_test(path_text(snippet, "hex"), form),
                             .instructions = 1,
                             .bound = bound && strcmp(bound, "exact") != 0};
}

static json_t *build_document(const struct exporter *exporter, const json_t *job,
                              const struct specimen *specimen)
{
    const struct exegesis *const state = exporter->state;
    /* The counters cover all of these, which must fit in 32 bits. */
    const double executed =
        path_number(job, "result.validation.repetitions") * (double)specimen->instructions;
    const bool with_counters =
        specimen->whole && executed <= INT32_MAX &&
        (!exporter->options.llvm || exporter->options.llvm >= FIRST_LLVM_WITH_COUNTERS);
    json_t *const fault = export_fault(exporter, job);

    // clang-format off
    return json_pack(
        "{ss s{s[] ss so} ss ss sI so so so sO}",
        "mode", state->mode,
        "key", "instructions", "config", "",
               "register_initial_values", specimen->whole ? initial_values(job) : json_array(),
        "cpu_name", llvm_names_known_cpu(state->names),
        "llvm_triple", "x86_64-unknown-linux-gnu",
        "num_repetitions", (json_int_t)fmin(executed, INT32_MAX),
        "measurements", fault ? json_array()
                              : measurements_of(job, state->mode, specimen->instructions,
                                                with_counters ? validation_counters(job) : NULL),
        "error", fault ? fault : json_string(""),
        "info", json_sprintf("snipbench job %s (%s), clock %s%s", path_text(job, "id"),
                             path_text(job, "name"), path_text(job, "result.clock"),
                             specimen->bound ? ", an upper bound" : ""),
        "assembled_snippet", json_object_get(specimen->snippet, "hex"));
    // clang-format on
}

static bool flush_group(struct exporter *exporter, struct error *err)
{
    struct exegesis *const state = exporter->state;
    json_t *document = NULL;
    size_t index = 0;

    if (!json_array_size(state->waiting))
        return true;

    json_t *const described = llvm_names_describe(state->names, state->snippets, err);
    bool ok = described != NULL;
    json_array_foreach (state->waiting, index, document) {
        json_t *const instructions = json_array_get(described, index);
        if (!ok || !json_is_array(instructions)) {
            state->omitted[UNKNOWN_CODE]++;
            continue;
        }
        json_object_set(json_object_get(document, "key"), "instructions", instructions);
        ok = yaml_json_write(exporter->out, document) || error_out_of_memory(err);
    }
    json_decref(described);
    json_array_clear(state->waiting);
    json_array_clear(state->snippets);
    state->code_bytes = 0;
    return ok;
}

/* Takes the first result's CPU as the file's. */
static bool has_file_cpu(struct exegesis *state, const json_t *host)
{
    json_t *const cpu =
        json_pack("[s O? O?]",
                  llvm_names_cpu(path_text(host, "vendor"),
                                 json_integer_value(json_object_get(host, "family")),
                                 json_integer_value(json_object_get(host, "model"))),
                  json_object_get(host, "cpu_model"), json_object_get(host, "core_type"));

    if (!state->cpu)
        state->cpu = json_incref(cpu);
    const bool same = json_equal(cpu, state->cpu);
    json_decref(cpu);
    return same;
}

/* OMISSION_COUNT if the job goes into the file. */
static enum omission judge(struct exegesis *state, const json_t *job, const char *mode,
                           const struct specimen *specimen)
{
    if (!path_member(job, "result.code"))
        return NO_CODE;
    if (!measurement_for(job, mode))
        return OTHER_MODE;
    if (!specimen->named || !specimen->instructions)
        return UNKNOWN_CODE;
    if (specimen->instructions >= LIMIT_LISTED_INSTRUCTIONS)
        return TOO_LONG;
    return has_file_cpu(state, path_member(job, "result.host")) ? OMISSION_COUNT : OTHER_CPU;
}

static bool add_to_group(struct exporter *exporter, const json_t *job,
                         const struct specimen *specimen, struct error *err)
{
    struct exegesis *const state = exporter->state;

    if (!state->names)
        state->names = llvm_names_create(exporter->options.llvm,
                                         json_string_value(json_array_get(state->cpu, 0)), err);
    if (!state->names)
        return false;
    if (json_array_append_new(state->waiting, build_document(exporter, job, specimen)) != 0 ||
        json_array_append(state->snippets, specimen->named) != 0)
        return error_out_of_memory(err);
    state->code_bytes += json_string_length(specimen->named) / 2;
    return (json_array_size(state->waiting) < GROUP_DOCUMENTS &&
            state->code_bytes < GROUP_CODE_BYTES) ||
           flush_group(exporter, err);
}

static bool write_measured(struct exporter *exporter, const json_t *job, struct error *err)
{
    struct exegesis *const state = exporter->state;
    const char *const mode = state->mode ? state->mode : own_mode(job);
    const struct specimen specimen = find_specimen(job, mode);
    const enum omission omission = judge(state, job, mode, &specimen);

    if (omission == OMISSION_COUNT)
        state->mode = mode;
    else
        state->omitted[omission]++;
    const bool ok = omission != OMISSION_COUNT || add_to_group(exporter, job, &specimen, err);
    json_decref(specimen.named);
    return ok;
}

static bool write_document(struct exporter *exporter, json_t *job, struct error *err)
{
    struct exegesis *const state = exporter->state;
    json_t *const imported = path_member(job, "job.exegesis");

    if (!imported)
        return write_measured(exporter, job, err);
    if (!exporter->options.key || !strcmp(exporter->options.key, path_text(imported, "mode")))
        return yaml_json_write(exporter->out, imported) || error_out_of_memory(err);
    state->omitted[OTHER_MODE]++;
    return true;
}

static bool begin(struct exporter *exporter, struct error *err)
{
    struct exegesis *const state = exporter->state;

    for (size_t i = 0; exporter->options.key && i < COUNT_OF(modes); i++)
        if (!strcmp(exporter->options.key, job_mode_name(modes[i])))
            state->mode = exporter->options.key;
    if (exporter->options.key && !state->mode)
        return error_set(err, ERROR_INVALID,
                         "key: for format exegesis give latency, inverse_throughput or uops");
    state->waiting = json_array();
    state->snippets = json_array();
    return (state->waiting && state->snippets) || error_out_of_memory(err);
}

static bool end(struct exporter *exporter, struct error *err)
{
    static const char *const reasons[OMISSION_COUNT] = {
        [NO_CODE] = "failed, were cancelled or ran no code",
        [TOO_LONG] = "have too many instructions",
        [OTHER_MODE] = "have no value in this file's mode, which key= chooses",
        [OTHER_CPU] = "ran on another CPU; choose it with host=",
        [UNKNOWN_CODE] = "have bytes that llvm-mc cannot name",
    };
    const struct exegesis *const state = exporter->state;

    if (!flush_group(exporter, err))
        return false;
    for (enum omission i = 0; i < OMISSION_COUNT; i++)
        if (state->omitted[i])
            fprintf(exporter->out, "# Left out: %" PRId64 " of the jobs %s\n", state->omitted[i],
                    reasons[i]);
    return true;
}

static void release(struct exporter *exporter)
{
    struct exegesis *const state = exporter->state;

    llvm_names_destroy(state->names);
    json_decref(state->waiting);
    json_decref(state->snippets);
    json_decref(state->cpu);
}

const struct export_format exegesis_format = {
    .name = "exegesis",
    .content_type = "application/yaml",
    .detail = DETAIL_WHOLE,
    .state_size = sizeof(struct exegesis),
    .write = write_document,
    .begin = begin,
    .end = end,
    .release = release,
};
