#include "daemon/history/callgrind.h"

#include <ctype.h>

#include "daemon/history/path.h"

/* The format has no escapes, and a line break would start a line of the name's choosing. */
static void put_name(const json_t *name, FILE *out)
{
    for (const char *at = json_string_value(name); at && *at; at++)
        fputc(iscntrl((unsigned char)*at) ? '?' : *at, out);
    fputc('\n', out);
}

static void put_costs(const json_t *object, const char *executions, FILE *out)
{
    fprintf(out, " %lld %lld %lld\n", json_integer_value(json_object_get(object, executions)),
            json_integer_value(json_object_get(object, "active_lanes")),
            json_integer_value(json_object_get(object, "available_lanes")));
}

static void put_header(const json_t *job, const json_t *counts, FILE *out)
{
    fputs("# callgrind format\nversion: 1\ncreator: snipbench " SNIPBENCH_VERSION "\ncmd: ", out);
    put_name(json_object_get(job, "name"), out);
    fputs("positions: instr line\n"
          "event: Ir : Instructions executed\n"
          "event: Lanes : Active vector lanes\n"
          "event: Slots : Available vector lanes\n"
          "events: Ir Lanes Slots\n"
          "summary:",
          out);
    put_costs(counts, "total", out);
    fputs("fl=???\n", out);
}

/* Functions are listed in the order of their instructions. */
static void put_function(const json_t *counts, const json_t *symbol, size_t *index, FILE *out)
{
    const json_t *function;

    do
        function = json_array_get(json_object_get(counts, "functions"), (*index)++);
    while (function && !json_equal(json_object_get(function, "symbol"), symbol));
    /* The number keeps a name that starts with a parenthesis from being read as one. */
    fprintf(out, "fn=(%zu) ", *index);
    put_name(json_object_get(function, "demangled") ?: symbol, out);
}

bool callgrind_write(const json_t *job, FILE *out, struct error *err)
{
    const json_t *const counts = path_member(job, "result.counts");
    const json_t *instruction, *function = NULL;
    size_t index, function_index = 0;

    if (!counts)
        return error_set(err, ERROR_INVALID,
                         "format: callgrind needs a job of mode count that is done; this one is "
                         "%s and has no counts",
                         path_text(job, "state"));
    put_header(job, counts, out);
    json_array_foreach (json_object_get(counts, "instructions"), index, instruction) {
        const json_t *const symbol = json_object_get(instruction, "symbol");

        if (!json_integer_value(json_object_get(instruction, "count")))
            continue;
        if (!json_equal(symbol, function))
            put_function(counts, symbol, &function_index, out);
        function = symbol;
        fprintf(out, "0x%llx 0", json_integer_value(json_object_get(instruction, "offset")));
        put_costs(instruction, "count", out);
    }
    fputs("totals:", out);
    put_costs(counts, "total", out);
    return true;
}
