#include "daemon/code/forms/throughput.h"

#include <math.h>

#include "daemon/code/forms/copies.h"

/* A core does not schedule perfectly, so chains begin to tell before they are the limit. */
#define CHAIN_MARGIN 1.25
/* More than any store takes that stays within the core. */
#define BUFFERED_STORE_CYCLES 20

static struct counter_request counters_of(const struct job *job)
{
    return (struct counter_request){
        .names = job->counters, .count = job->counter_count, .uops = job->mode == MODE_UOPS};
}

static bool time_copies(const struct study *study, struct copies_style style, bool counted,
                        struct throughput *out, uint32_t *turn, struct error *err)
{
    const struct counter_request counters = counters_of(study->job);
    struct copies copies;

    if (!copies_build(study->subject, style, &copies))
        return study_unbuildable(err);
    out->copies = copies.count;
    out->has_breakers = style.breakers;
    *turn = copies.turn;
    if (copies.exchanges) {
        out->finding.bound = "it includes the exchanges that keep the copies apart";
        out->counts_breakers = counted;
    }
    return study_time(study, &copies.snippet, copies.count, counted ? &counters : NULL,
                      &out->finding.result, err);
}

/* If twice the breakers take no more time, they cost none. Their share of a count is taken off. */
static bool time_with_breakers(const struct study *study, bool breaks_all, bool counted,
                               struct throughput *out, struct error *err)
{
    struct result *const result = &out->finding.result;
    struct throughput doubled = {0};
    uint32_t turn;

    if (!time_copies(study, (struct copies_style){1, breaks_all}, counted, out, &turn, err))
        return false;
    if (study->subject->uses_x87) {
        out->finding.bound = "it includes the pushes and pops that keep the copies apart";
        out->counts_breakers = counted;
        return true;
    }
    const bool ok =
        time_copies(study, (struct copies_style){2, breaks_all}, counted, &doubled, &turn, err);
    if (ok && !study_agree(finding_cycles(&out->finding), finding_cycles(&doubled.finding)))
        out->finding.bound = "it includes the instructions that keep the copies apart";
    for (size_t i = 1; ok && i < result->measurement_count; i++) {
        struct measurement *const count = &result->measurements[i];
        const struct measurement *const more = &doubled.finding.result.measurements[i];

        if (more->unavailable[0])
            out->counts_breakers |= !count->unavailable[0];
        else
            study_rescale(count, 1, count->per_snippet - more->per_snippet);
    }
    result_free(&doubled.finding.result);
    return ok;
}

/* Whether so many cycles can be whole micro-operations on up to four ports, or one on more. */
static bool fits_ports(double cycles)
{
    for (int ports = 1; ports <= 4; ports++)
        if (study_agree(cycles, round(cycles * ports) / ports))
            return true;
    return cycles < 0.25;
}

/* Whether a result's own chain, with a link in every turn of copies, may set their pace. Vector
 * schedulers leave ports idle over much shorter chains, which shows as an odd fraction. */
static bool are_too_few(const struct study *study, struct latencies *latencies, double cycles,
                        uint32_t turn, bool *out, struct error *err)
{
    *out = false;
    for (size_t i = 0; i < latencies->count; i++) {
        const struct pair *const pair = &latencies->pairs[i];

        if (pair->from != pair->to || pair->to->fixed || pair->to->bank > BANK_X87)
            continue;
        if (!latency_measure_pair(study, latencies, i, err))
            return false;
        *out |= cycles * turn < CHAIN_MARGIN * latencies->times[i].chain_cycles ||
                (pair->to->bank != BANK_GENERAL && !study->subject->memory && !fits_ports(cycles));
    }
    return true;
}

/* The counts stay those of the copies without breakers. */
static bool take_time_of(struct throughput *broken, struct throughput *plain)
{
    struct result *const from = &plain->finding.result;
    const struct throughput slower = *plain;

    for (size_t i = 1; i < from->measurement_count; i++) {
        struct measurement *const count = result_add_measurement(&broken->finding.result, "");

        if (!count)
            return false;
        *count = from->measurements[i];
        from->measurements[i].samples = NULL;
    }
    *plain = *broken;
    *broken = slower;
    return true;
}

bool throughput_measure(const struct study *study, struct latencies *latencies,
                        struct throughput *out, struct error *err)
{
    struct throughput broken = {0};
    uint32_t turn;
    bool too_few;

    if (copies_need_breakers(study->subject))
        return time_with_breakers(study, true, true, out, err);
    if (!time_copies(study, (struct copies_style){0}, true, out, &turn, err))
        return false;
    const double cycles = finding_cycles(&out->finding);
    if (study->subject->bypasses_cache && cycles > BUFFERED_STORE_CYCLES)
        out->finding.bound = "each copy waits for the last to take the same line to memory";
    if (!are_too_few(study, latencies, cycles, turn, &too_few, err))
        return false;
    if (!too_few && (cycles < ABOUT_ONE_CYCLE || !copies_may_chain(study->subject)))
        return true;

    bool ok = time_with_breakers(study, too_few, false, &broken, err);
    if (ok && !study_agree(finding_cycles(&broken.finding), cycles)) {
        if (finding_cycles(&broken.finding) < cycles)
            ok = take_time_of(&broken, out) || error_out_of_memory(err);
        else
            out->finding.bound = "the copies may wait for each other, and breaking that costs more";
    }
    result_free(&broken.finding.result);
    return ok;
}

json_t *throughput_to_json(const struct throughput *throughput)
{
    json_t *const json = finding_to_json(&throughput->finding);

    if (!json_object_update_new(json, json_pack("{sI sb so*}", "copies",
                                                (json_int_t)throughput->copies, "breakers",
                                                throughput->has_breakers, "counts_include_breakers",
                                                throughput->counts_breakers ? json_true() : NULL)))
        return json;
    json_decref(json);
    return NULL;
}
