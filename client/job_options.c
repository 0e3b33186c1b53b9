#include "client/job_options.h"

#include <stdlib.h>
#include <string.h>

#include "client/terminal.h"
#include "proto/job.h"

const struct option_spec job_options[] = {
    {"name", "NAME", "the benchmark's name", "name", false},
    {"label", "KEY=VALUE", "a label to find the result by", "labels", true},
    {"symbol", "NAME", "the function of an object to call", "symbol", false},
    {"arg", "KIND:VALUE", "its next argument: int:7, double:1.5, buffer:4096:read", "arg", true},
    {"arg-sets", "JSON", "in mode count, a list of lists of arguments", "arg_sets", false},
    {"syntax", "intel|att", "if not given, AT&T when a %register occurs", "syntax", false},
    {"mode", "MODE", "cycles, latency, inverse_throughput, uops, count or decode", "mode", false},
    {"register", "NAME=VALUE", "a starting value, such as rax=0x31", "registers", true},
    {"memory", "ADDR:SIZE[:FILL]", "a region, such as 0x30000:4096:a5", "memory", true},
    {"init", "CODE", "assembly to run, untimed, before each pass", "init", false},
    {"counter", "EVENT[,EVENT]", "an event to count; see `snipbench events`", "counters", true},
    {"timeout-ms", "N", "the time limit of a job (2000; 5000 to count)", "timeout_ms", false},
    {"cpu", "N", "the worker core (any)", "cpu", false},
    JOB_OPTIONS_ON,
    {"unroll", "N", "copies of the code in the loop's body", "unroll", false},
    {"loops", "N", "turns of that loop in a pass", "loops", false},
    {"repetition", "MODE", "loop, duplicate, or min for the lower of both", "repetition", false},
    {"code-address", "ADDR", "the page at which the code runs", "code_address", false},
    {"alignment-offset", "N", "the first copy's offset in its page", "alignment_offset", false},
    {"samples", "N", "take exactly this many samples", "samples", false},
    {"precision", "FRACTION", "stop once the interval is this tight: 0.01 is 1%", "precision",
     false},
    {"aggregate", "KIND", "median, min or mean of the samples", "aggregate", false},
    {"raw-samples", NULL, "keep every sample in the result", "raw_samples", false},
    {"harness", NULL, "keep the code that ran in the result", "harness", false},
    {0},
};

static json_t *list_in(json_t *fields, const char *name)
{
    if (!json_object_get(fields, name))
        json_object_set_new(fields, name, json_array());
    return json_object_get(fields, name);
}

static enum status set_field(json_t *fields, const char *key, const char *value)
{
    struct error err;

    if (!job_set_from_text(fields, key, value, &err))
        return terminal_fail(STATUS_REFUSED, "%s", err.message);
    return STATUS_OK;
}

static enum status set_pair(json_t *fields, const struct given_option *option)
{
    const char *value;
    char *key;
    enum status status = options_pair(option, &key, &value);

    if (status != STATUS_OK)
        return status;
    status = set_field(fields, key, value);
    free(key);
    return status;
}

static enum status add_counters(json_t *fields, const char *names)
{
    json_t *const one_option = json_object();
    const enum status status = set_field(one_option, "counters", names);
    json_t *const list = json_object_get(one_option, "counters");

    if (json_is_array(list))
        json_array_extend(list_in(fields, "counters"), list);
    else if (list)
        json_array_append(list_in(fields, "counters"), list);
    json_decref(one_option);
    return status;
}

/* Decimal, or hex after 0x; a leading zero never means octal. */
static bool read_number(const char **text, json_int_t *out)
{
    char *end;

    *out = strtoll(*text, &end, strncasecmp(*text, "0x", 2) == 0 ? 16 : 10);
    const bool ok = end > *text && *out >= 0 && (*end == ':' || !*end);
    *text = end + (*end == ':');
    return ok;
}

static enum status add_memory(json_t *fields, const char *text)
{
    const char *rest = text;
    json_int_t address, size;

    if (!read_number(&rest, &address) || !read_number(&rest, &size) ||
        json_array_append_new(list_in(fields, "memory"),
                              json_pack("{so sI ss}", "address", hex_number_json((uint64_t)address),
                                        "size", size, "fill", *rest ? rest : "00")))
        return terminal_fail(
            STATUS_REFUSED,
            "--memory takes ADDRESS:SIZE[:FILL] such as 0x30000:4096:a5, not \"%s\"", text);
    return STATUS_OK;
}

static enum status apply_one(json_t *fields, const struct given_option *option)
{
    const char *const field = option->spec->field;

    if (!field)
        return STATUS_OK;
    if (strcmp(field, "memory") == 0)
        return add_memory(fields, option->value);
    if (strcmp(field, "counters") == 0)
        return add_counters(fields, option->value);
    return option->spec->repeats && strcmp(field, "arg") != 0
               ? set_pair(fields, option)
               : set_field(fields, field, option->value);
}

enum status job_options_apply(const struct arguments *arguments, json_t *job)
{
    json_t *const fields = json_object();
    enum status status = STATUS_OK;

    for (size_t i = 0; i < arguments->option_count && status == STATUS_OK; i++)
        status = apply_one(fields, &arguments->options[i]);
    if (json_object_get(fields, "on"))
        json_object_del(job, "on");
    json_object_update_recursive(job, fields);
    json_decref(fields);
    return status;
}
