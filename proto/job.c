#include "proto/job.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spelling.h"

enum { DEFAULT_TIMEOUT_MS = 2000, DEFAULT_COUNT_TIMEOUT_MS = 5000 };

static bool check_instruction(const struct job *job, struct error *err)
{
    const char *const state = job->registers.count ? "registers"
                              : job->has_memory    ? "memory"
                              : job->init          ? "init"
                                                   : NULL;

    if (job->mode == MODE_COUNT)
        return error_invalid(err, "/mode", "mode: count is for asm, hex or object");
    if (!state)
        return true;
    error_set(err, ERROR_INVALID,
              "the daemon chooses an instruction's registers and values; to choose them yourself, "
              "write the snippet as asm");
    return error_locate(err, "/%s", state);
}

static bool check_together(const struct job *job, struct error *err)
{
    if (!job->text)
        return error_invalid(err, "/asm",
                             "the job has no code; give asm, hex, instruction or object");
    if ((job->source == SOURCE_INSTRUCTION || job->source == SOURCE_FORMS) &&
        !check_instruction(job, err))
        return false;
    if (job->source != SOURCE_INSTRUCTION &&
        (job->mode == MODE_LATENCY || job->mode == MODE_INVERSE_THROUGHPUT))
        return error_invalid(err, "/mode",
                             "mode: %s needs a snippet that the daemon builds; give the code as "
                             "instruction, or leave mode out to time it as written",
                             job_mode_name(job->mode));
    if (job->source == SOURCE_FORMS && (job->mode != MODE_DECODE || job->counter_count))
        return error_invalid(err, "/forms",
                             "forms: it takes mode decode, and no counters; to measure each form, "
                             "POST /v1/sweeps in another mode");
    if (job->mode == MODE_COUNT && job->counter_count)
        return error_invalid(err, "/counters",
                             "counters: mode count runs a rewritten copy of the code, whose events "
                             "would mislead; count them in a job of mode cycles");
    if (job->controls.repetition == REPETITION_DUPLICATE && job->controls.loops > 1)
        return error_invalid(err, "/loops",
                             "loops: repetition \"duplicate\" has no loop; leave one of them out");
    return true;
}

/* The first of names, which end with NULL, that the job gives; or NULL. */
static const char *first_given(const json_t *json, const char *const *names)
{
    while (*names &&
           (!json_object_get(json, *names) || json_is_null(json_object_get(json, *names))))
        names++;
    return *names;
}

static bool refuse_snippet_fields(const json_t *json, struct error *err)
{
    static const char *const of_snippets[] = {
        "registers",    "memory",           "init", "unroll", "loops", "repetition",
        "code_address", "alignment_offset", NULL};
    const char *const stray = first_given(json, of_snippets);

    if (!stray)
        return true;
    error_set(err, ERROR_INVALID, "this is for snippets; a function starts from its args alone");
    return error_locate(err, "/%s", stray);
}

static bool check_function(const json_t *json, struct job *job, struct error *err)
{
    static const char *const of_functions[] = {"symbol", "args", "arg_sets", NULL};
    const char *const given = first_given(json, of_functions);

    if (!given && job->source != SOURCE_OBJECT)
        return true;
    if (job->source != SOURCE_OBJECT && job->source != SOURCE_ASM) {
        error_set(err, ERROR_INVALID, "this is for a function, which is given as object or asm");
        return error_locate(err, "/%s", given);
    }
    if (job->mode != MODE_COUNT && first_given(json, of_functions + 2))
        return error_invalid(err, "/arg_sets",
                             "arg_sets: this is for mode count; to time several, post a batch");
    if (!job->arg_sets && (job->arg_sets = calloc(1, sizeof *job->arg_sets)))
        job->arg_set_count = 1;
    return (job->arg_sets || error_out_of_memory(err)) && refuse_snippet_fields(json, err);
}

bool job_as_function(const struct job *job, struct job *out, struct error *err)
{
    static struct argument_list none;

    *out = *job;
    out->source = SOURCE_OBJECT;
    if (!out->arg_sets) {
        out->arg_sets = &none;
        out->arg_set_count = 1;
    }
    return refuse_snippet_fields(job->json, err);
}

/* In lower case and evenly spaced, so that however it was typed it joins the same series. */
static bool name_after_instruction(struct job *job, struct error *err)
{
    char *const name = malloc(2 * strlen(job->text) + 1);
    char *end = name;
    bool gap = false;

    if (!name)
        return error_out_of_memory(err);
    for (const char *next = job->text; *next;) {
        const size_t blank = isspace((unsigned char)*next) ? 1 : spelling_odd_space_length(next);

        if (blank) {
            next += blank;
            gap = true;
            continue;
        }
        if (end > name && *next != ',' && (gap || end[-1] == ','))
            *end++ = ' ';
        *end++ = (char)tolower((unsigned char)*next++);
        gap = false;
    }
    *end = '\0';
    job->name = job->own_name = name;
    return true;
}

bool job_parse(json_t *json, struct job *out, struct error *err)
{
    *out = (struct job){.cpu = JOB_ANY_CPU};
    if (!job_read_fields(json, out, err) || !check_together(out, err) ||
        !check_function(json, out, err) ||
        (!out->name && out->source == SOURCE_INSTRUCTION && !name_after_instruction(out, err))) {
        job_free(out);
        return false;
    }
    if (!out->controls.timeout_ms)
        out->controls.timeout_ms =
            out->mode == MODE_COUNT ? DEFAULT_COUNT_TIMEOUT_MS : DEFAULT_TIMEOUT_MS;
    out->json = json_incref(json);
    return true;
}

bool job_check_encoding(const struct job *job, struct error *err)
{
    const bool is_hex = job->source == SOURCE_HEX;
    struct bytes none;

    if ((!is_hex && job->source != SOURCE_OBJECT) || job->code.size || job->object.size)
        return true;
    if (!(is_hex ? hex_parse_bytes : hex_parse_base64)(job->text, &none, err))
        return error_locate(err, "/%s", is_hex ? "hex" : "object");
    free(none.data);
    return true;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->arg_set_count; i++)
        arguments_free(&job->arg_sets[i]);
    free(job->arg_sets);
    free(job->object.data);
    free(job->code.data);
    free(job->counters);
    free(job->own_name);
    form_filter_free(&job->forms);
    registers_free(&job->registers);
    memory_map_free(&job->memory);
    json_decref(job->json);
    *job = (struct job){0};
}
