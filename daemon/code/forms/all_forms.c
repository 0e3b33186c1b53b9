#include "daemon/code/forms/all_forms.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/enumerate.h"

/* Of the sum, which is stable unless the values that are not make up this much. */
#define UNSTABLE_SHARE 0.02

struct total {
    struct measurement cycles;
    double unstable_cycles;
    json_t *left_out;
};

static void add_validation(const struct result *part, bool first, struct result *sum)
{
    sum->cpu = part->cpu;
    sum->clock = part->clock;
    sum->dropped += part->dropped;
    sum->repetitions += part->repetitions;
    for (size_t i = 0; i < VALIDATION_COUNT; i++) {
        if (first || part->validation[i].unavailable[0])
            sum->validation[i] = part->validation[i];
        else
            sum->validation[i].count += part->validation[i].count;
    }
}

static void add_time(const struct result *part, struct total *total)
{
    const struct measurement *const time = &part->measurements[0];

    total->cycles.per_snippet += time->per_snippet;
    total->cycles.low += time->low;
    total->cycles.high += time->high;
    total->cycles.sample_count += time->sample_count;
    total->unstable_cycles += part->stable ? 0 : time->per_snippet;
}

static bool report(const struct total *total, struct result *out)
{
    struct measurement *const cycles = result_add_measurement(out, "");

    if (cycles)
        *cycles = total->cycles;
    out->stable = total->unstable_cycles < UNSTABLE_SHARE * total->cycles.per_snippet;
    out->details = json_pack(
        "{so* sO}", "unstable",
        out->stable ? NULL
                    : json_sprintf("forms that are not stable take %.0f%% of the execution time",
                                   100 * total->unstable_cycles / total->cycles.per_snippet),
        "left_out", total->left_out);
    return cycles && out->details;
}

bool all_forms_measure(struct station *station, struct trip_times *trip_times,
                       const struct job *job, const struct run_control *control,
                       struct corpus *corpus, struct result *out, struct error *err)
{
    struct total total = {.cycles.key = "cycles", .left_out = json_array()};
    struct form_list forms = {0};
    bool ok = enumerate_forms(&job->forms, &forms, err);

    if (!ok && err->code == ERROR_INVALID)
        error_set(err, ERROR_UNSUPPORTED, "forms/%s", err->message);
    for (size_t i = 0; ok && i < forms.count; i++) {
        struct form *const form = &forms.items[i];
        const struct job each = {.source = SOURCE_INSTRUCTION,
                                 .text = form->text,
                                 .mode = MODE_INVERSE_THROUGHPUT,
                                 .controls = job->controls};
        struct encoding encoding;
        struct result part = {0};

        if (form->skip)
            continue;
        if (notation_parse(form->text, &encoding, err) == NOTATION_FORM &&
            instruction_measure(station, trip_times, &each, &encoding, control, &part, err)) {
            add_validation(&part, !corpus->count, out);
            add_time(&part, &total);
            ok = corpus_add(corpus, &(struct bytes){form->sample, form->sample_length}, err);
        } else {
            ok = err->code != ERROR_CANCELLED && err->code != ERROR_INTERNAL &&
                 (!json_array_append_new(total.left_out, json_string(form->text)) ||
                  error_out_of_memory(err));
        }
        result_free(&part);
    }
    ok = ok &&
         (corpus->count || error_set(err, ERROR_UNSUPPORTED,
                                     "none of these forms can run here; name other mnemonics or "
                                     "extensions")) &&
         (report(&total, out) || error_out_of_memory(err));
    json_decref(total.left_out);
    free(forms.items);
    return ok;
}
