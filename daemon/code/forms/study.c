#include "daemon/code/forms/study.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/macros.h"

void study_rescale(struct measurement *measurement, double factor, double offset)
{
    measurement->per_snippet = fmax(measurement->per_snippet * factor + offset, 0);
    measurement->low = fmax(measurement->low * factor + offset, 0);
    measurement->high = fmax(measurement->high * factor + offset, 0);
    measurement->per_instruction = measurement->per_snippet;
    for (uint32_t i = 0; measurement->samples && i < measurement->sample_count; i++)
        measurement->samples[i] = (float)(measurement->samples[i] * factor + offset);
}

bool study_time(const struct study *study, struct snippet *snippet, uint32_t copies,
                const struct counter_request *counters, struct result *out, struct error *err)
{
    static const struct counter_request none;

    counters = counters ? counters : &none;
    snippet->controls = study->job->controls;
    bool ok = measure_snippet(study->station, snippet, counters, study->control, out, err);
    if (ok && !out->stable) {
        result_free(out);
        ok = measure_snippet(study->station, snippet, counters, study->control, out, err);
    }
    if (ok)
        json_object_set_new(
            out->details, "nanoseconds_per_cycle",
            json_real(json_number_value(json_object_get(out->details, "nanoseconds")) /
                      out->measurements[0].per_snippet));
    for (size_t i = 0; ok && i < out->measurement_count; i++)
        study_rescale(&out->measurements[i], 1.0 / copies, 0);
    snippet_free(snippet);
    return ok;
}

bool study_agree(double a, double b)
{
    return fabs(a - b) <= 0.03 * fmax(fmax(a, b), 0.5);
}

json_t *study_code_text(const struct result *result)
{
    const json_t *instruction;
    char *text = NULL;
    size_t size = 0, i;
    FILE *const stream = open_memstream(&text, &size);

    if (!stream)
        return NULL;
    json_array_foreach (json_object_get(result->code, "instructions"), i, instruction)
        fprintf(stream, "%s%s", i ? "; " : "",
                json_string_value(json_object_get(instruction, "text")));
    json_t *const json = fclose(stream) ? NULL : json_stringn(text, size);
    free(text);
    return json;
}

json_t *finding_to_json(const struct finding *finding)
{
    const struct result *const result = &finding->result;

    return json_pack("{sf ss ss* sb sO so}", "cycles", finding_cycles(finding), "bound",
                     finding->bound ? "upper" : "exact", "why", finding->bound, "stable",
                     result->stable, "hex", json_object_get(result->code, "hex"), "asm",
                     study_code_text(result));
}
