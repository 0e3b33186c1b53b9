#include "daemon/code/forms/instruction.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/code/forms/form.h"
#include "daemon/code/forms/throughput.h"
#include "daemon/code/forms/values.h"
#include "daemon/code/text.h"

#define R8_NOTE "r8 was read as any 8-bit register; for the 64-bit form, write r64"

static bool assemble(struct assembler *assembler, const struct job *job, struct encoding *out,
                     struct error *err)
{
    const struct job as_text = {.source = SOURCE_ASM, .text = job->text, .syntax = job->syntax};
    struct snippet snippet;

    if (!source_build_snippet(assembler, &as_text, &snippet, err))
        return false;
    const bool known = encoding_read(&snippet.code, out);
    const bool single = known && out->decoded.length == snippet.code.size;
    snippet_free(&snippet);
    if (!known)
        return error_set(err, ERROR_UNSUPPORTED,
                         "Zydis does not know this instruction, so its operands cannot be varied; "
                         "write the snippet yourself, as asm");
    return single || text_error(err, 1, "this is more than one instruction; send it as asm");
}

bool instruction_read(struct assembler *assembler, const struct job *job, struct encoding *out,
                      struct error *err)
{
    const enum notation_outcome outcome = notation_parse(job->text, out, err);

    return outcome == NOTATION_OTHER ? assemble(assembler, job, out, err)
                                     : outcome == NOTATION_FORM;
}

/* What else a sweep skips is tried, and fails by itself if it must. */
static bool check_form(const struct form *form, struct error *err)
{
    if (form->skip == SKIP_CONTROL_FLOW)
        return error_set(err, ERROR_UNSUPPORTED,
                         "`%s` branches or traps, so its time depends on the code around it; write "
                         "that code, as asm",
                         form->text);
    if (!form->missing_extension)
        return true;
    error_set(err, ERROR_ILLEGAL_INSTRUCTION, "`%s` needs %s, which this machine lacks", form->text,
              form->missing_extension);
    snprintf(err->instruction, sizeof err->instruction, "%s", form->text);
    return false;
}

/* Takes over the samples. */
static bool move_measurement(struct measurement *from, const char *key, struct result *out)
{
    struct measurement *const to = result_add_measurement(out, "");

    if (!to)
        return false;
    *to = *from;
    from->samples = NULL;
    if (key)
        snprintf(to->key, sizeof to->key, "%s", key);
    return true;
}

static bool add_latency(const struct subject *subject, struct latencies *latencies, int headline,
                        const char *reason, struct result *out)
{
    if (json_object_set_new(out->details, "latency", latency_to_json(subject, latencies, headline)))
        return false;
    if (headline >= 0)
        return move_measurement(latencies->times[headline].finding.result.measurements, "latency",
                                out);
    struct measurement *const none = result_add_measurement(out, "latency");
    if (none)
        snprintf(none->unavailable, sizeof none->unavailable, "%s", reason);
    return none != NULL;
}

static bool add_throughput(const struct job *job, struct throughput *throughput, struct result *out)
{
    struct result *const result = &throughput->finding.result;
    bool ok = true;

    if (job->mode != MODE_LATENCY)
        ok = move_measurement(result->measurements, "inverse_throughput", out);
    for (size_t i = 1; ok && i < result->measurement_count; i++)
        ok = move_measurement(&result->measurements[i], NULL, out);
    return ok &&
           !json_object_set_new(out->details, "inverse_throughput", throughput_to_json(throughput));
}

/* The result is that of the headline's snippet, but for its measurements. */
static bool begin_result(const struct result *shown, const char *doubt, struct result *out)
{
    *out = *shown;
    out->measurements = NULL;
    out->measurement_count = 0;
    out->stable = !doubt;
    json_incref(out->code);
    json_incref(out->start);
    out->details = json_pack("{ss* sO* sO* sO*}", "unstable", doubt, "nanoseconds_per_cycle",
                             json_object_get(shown->details, "nanoseconds_per_cycle"), "method",
                             json_object_get(shown->details, "method"), "harness",
                             json_object_get(shown->details, "harness"));
    return out->details != NULL;
}

static bool wants_latency(const struct job *job)
{
    return job->mode == MODE_CYCLES || job->mode == MODE_LATENCY;
}

static bool report(const struct study *study, const struct form *form, struct latencies *latencies,
                   struct throughput *throughput, struct result *out)
{
    const struct subject *const subject = study->subject;
    const bool has_latency = wants_latency(study->job);
    const char *reason = NULL;
    const int headline = has_latency ? latency_headline(subject, latencies, &reason) : -1;
    const struct result *const copies = &throughput->finding.result;
    const char *doubt = headline < 0 ? NULL : latency_doubt(latencies, headline);

    if (!doubt && study->job->mode != MODE_LATENCY)
        doubt = json_string_value(json_object_get(copies->details, "unstable"));
    return begin_result(headline < 0 ? copies : &latencies->times[headline].finding.result, doubt,
                        out) &&
           !json_object_set_new(out->details, "form", form_to_json(form)) &&
           (!notation_is_ambiguous(study->job->text) ||
            !json_object_set_new(out->details, "note", json_string(R8_NOTE))) &&
           (!subject->value_matters ||
            !json_object_set_new(out->details, "operand_values", values_to_json(subject))) &&
           (!has_latency || add_latency(subject, latencies, headline, reason, out)) &&
           add_throughput(study->job, throughput, out);
}

bool instruction_measure(struct station *station, struct trip_times *trip_times,
                         const struct job *job, const struct encoding *encoding,
                         const struct run_control *control, struct result *out, struct error *err)
{
    struct subject subject;
    const struct study study = {&subject, job, station, trip_times, control};
    struct throughput throughput = {0};
    struct form form;

    form_describe(encoding, &form);
    if (!check_form(&form, err))
        return false;
    struct latencies *const latencies = malloc(sizeof *latencies);
    if (!latencies)
        return error_out_of_memory(err);
    subject_analyse(encoding, &subject);
    latency_begin(&subject, latencies);
    /* A latency needs the throughput too, which shows whether a chain is what limits its speed. */
    const bool ok =
        throughput_measure(&study, latencies, &throughput, err) &&
        (!wants_latency(job) ||
         latency_measure_all(&study, finding_cycles(&throughput.finding), latencies, err)) &&
        (report(&study, &form, latencies, &throughput, out) || error_out_of_memory(err));
    result_free(&throughput.finding.result);
    latency_free(latencies);
    free(latencies);
    return ok;
}

/* A number, an address or a register used twice can make an instruction a special case. */
static bool has_only_distinct_registers(const ZydisEncoderRequest *request)
{
    for (uint8_t i = 0; i < request->operand_count; i++) {
        if (request->operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
            return false;
        for (uint8_t j = 0; j < i; j++)
            if (ZydisRegisterGetLargestEnclosing(request->machine_mode,
                                                 request->operands[i].reg.value) ==
                ZydisRegisterGetLargestEnclosing(request->machine_mode,
                                                 request->operands[j].reg.value))
                return false;
    }
    return true;
}

bool instruction_stands_for_form(const struct job *job, const struct encoding *encoding)
{
    const struct job_controls *const controls = &job->controls;
    struct encoding sample;

    if (controls->unroll || controls->loops || controls->repetition || controls->code_address ||
        controls->alignment_offset || controls->aggregate)
        return false;
    return notation_parse(job->text, &sample, &(struct error){0}) == NOTATION_FORM ||
           has_only_distinct_registers(&encoding->request);
}
