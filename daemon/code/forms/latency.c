#include "daemon/code/forms/latency.h"

#include <math.h>

#include "daemon/code/forms/trips.h"

#define STABLE_HALF_WIDTH 0.02

void latency_begin(const struct subject *subject, struct latencies *out)
{
    out->count = chain_list_pairs(subject, out->pairs);
    for (size_t i = 0; i < out->count; i++)
        out->times[i] = (struct pair_latency){0};
}

void latency_free(struct latencies *latencies)
{
    for (size_t i = 0; i < latencies->count; i++) {
        result_free(&latencies->times[i].finding.result);
        json_decref(latencies->times[i].partners);
        json_decref(latencies->times[i].error);
    }
}

static bool is_timed(const struct pair_latency *time)
{
    return time->tried && !time->error;
}

static void add_doubt(struct result *result, const char *doubt)
{
    if (result->stable)
        json_object_set_new(result->details, "unstable", json_string(doubt));
    result->stable = false;
}

static void subtract_way(struct pair_latency *time, const struct way_time *way, bool exchanges)
{
    struct finding *const finding = &time->finding;
    struct measurement *const cycles = finding->result.measurements;

    time->chain_cycles = finding_cycles(finding);
    time->at_least = exchanges ? 0 : fmax(time->chain_cycles - way->most, 0);
    study_rescale(cycles, 1, -way->least);
    if (!way->stable)
        add_doubt(&finding->result, "the time of a partner is not stable");
    else if (cycles->high - cycles->low > 2 * STABLE_HALF_WIDTH * fmax(cycles->per_snippet, 1))
        add_doubt(&finding->result,
                  "the chain's noise is too large a part of what its partners leave");
    if (isinf(way->most))
        finding->bound = "it includes the load that reads the stored value back";
    else if (way->most > way->least)
        finding->bound = "a partner can only be timed together with one that leads back";
    else if (exchanges)
        finding->bound = "it includes exchanges on the x87 stack";
    else if (way->least > 0 && !study_agree(time->chain_cycles, round(time->chain_cycles))) {
        finding->bound = "it is no whole number, so the chain and its partners compete for a port";
        time->at_least = floor(time->at_least);
    }
}

static bool time_chain(const struct study *study, const struct pair *pair, enum ring ring,
                       struct chain *chain, struct finding *out, struct error *err)
{
    return (chain_build(study->subject, pair, ring, chain) || study_unbuildable(err)) &&
           study_time(study, &chain->snippet, chain->steps, NULL, &out->result, err);
}

/* Whether a ring took longer than its result's own chain, which is listed before it. */
static bool exceeds_own_chain(const struct latencies *latencies, size_t index)
{
    const struct place *const to = latencies->pairs[index].to;
    const double cycles = finding_cycles(&latencies->times[index].finding);

    for (size_t i = 0; i < index; i++)
        if (latencies->pairs[i].from == to && latencies->pairs[i].to == to &&
            is_timed(&latencies->times[i]))
            return study_is_faster(latencies->times[i].chain_cycles, cycles);
    return false;
}

/* No chain runs faster than its latency, so of two the faster is the truer. */
static bool time_fastest_chain(const struct study *study, struct latencies *latencies, size_t index,
                               struct chain *chain, struct error *err)
{
    const struct pair *const pair = &latencies->pairs[index];
    struct finding *const best = &latencies->times[index].finding;
    struct finding other = {0};
    struct chain tight;

    if (!time_chain(study, pair, RING_WIDE, chain, best, err))
        return false;
    if (!chain_has_tight_ring(study->subject, pair) || !exceeds_own_chain(latencies, index))
        return true;
    const bool ok = time_chain(study, pair, RING_TIGHT, &tight, &other, err);
    if (ok && study_is_faster(finding_cycles(&other), finding_cycles(best))) {
        const struct finding slower = *best;

        *best = other;
        *chain = tight;
        other = slower;
    }
    result_free(&other.result);
    return ok;
}

bool latency_measure_pair(const struct study *study, struct latencies *latencies, size_t index,
                          struct error *err)
{
    const struct pair *const pair = &latencies->pairs[index];
    struct pair_latency *const time = &latencies->times[index];
    struct way_time way;
    struct chain chain;

    if (time->tried)
        return true;
    time->tried = true;
    const bool ok = trips_time_way(study, pair, &way, err) &&
                    time_fastest_chain(study, latencies, index, &chain, err);
    time->partners = way.partners;
    if (ok) {
        time->steps = chain.steps;
        subtract_way(time, &way, chain.exchanges);
        return true;
    }
    if (err->code < ERROR_UNSUPPORTED || err->code > ERROR_TRAP)
        return false;
    time->error = error_to_json(err);
    return time->error || error_out_of_memory(err);
}

static void mark_if_hidden(struct pair_latency *time, double inverse_throughput)
{
    const double cycles = finding_cycles(&time->finding);

    if (cycles < ABOUT_ONE_CYCLE)
        time->finding.bound = "it is below a cycle: the core eliminates or lacks this dependency";
    else if (time->chain_cycles < 1.05 * inverse_throughput && !study_agree(cycles, 1))
        time->finding.bound = "the chain runs no slower than independent copies do";
    else
        return;
    time->at_least = 0;
}

bool latency_measure_all(const struct study *study, double inverse_throughput,
                         struct latencies *latencies, struct error *err)
{
    for (size_t i = 0; i < latencies->count; i++) {
        if (!latency_measure_pair(study, latencies, i, err))
            return false;
        if (is_timed(&latencies->times[i]))
            mark_if_hidden(&latencies->times[i], inverse_throughput);
    }
    return true;
}

int latency_headline(const struct subject *subject, const struct latencies *latencies,
                     const char **reason)
{
    enum pair_kind kind = PAIR_KIND_COUNT;
    int best = -1;

    for (size_t i = 0; i < latencies->count; i++)
        if (latencies->pairs[i].kind < kind)
            kind = latencies->pairs[i].kind;
    *reason = chain_has_dependency(subject)
                  ? "no partner can lead its result back to its inputs"
                  : "there is no dependency to chain: none of its results comes from a register";
    for (size_t i = 0; i < latencies->count; i++) {
        const struct pair_latency *const time = &latencies->times[i];

        if (latencies->pairs[i].kind != kind)
            continue;
        if (!is_timed(time)) {
            *reason = "a chain that may be the longest could not be timed; its pair has the error";
            return -1;
        }
        /* Of equals the first wins, so that noise does not choose the snippet. */
        const double cycles = finding_cycles(&time->finding);
        const double longest = best < 0 ? -1 : finding_cycles(&latencies->times[best].finding);
        if (cycles > longest && !study_agree(cycles, longest))
            best = (int)i;
    }
    return best;
}

const char *latency_doubt(const struct latencies *latencies, int headline)
{
    for (size_t i = 0; i < latencies->count; i++) {
        const struct result *const result = &latencies->times[i].finding.result;

        if (latencies->pairs[i].kind == latencies->pairs[headline].kind && !result->stable)
            return json_string_value(json_object_get(result->details, "unstable"));
    }
    return NULL;
}

static json_t *pair_to_json(const struct pair *pair, const struct pair_latency *time)
{
    static const char *const kinds[PAIR_KIND_COUNT] = {"register", "store", "flags", "address",
                                                       "merge"};
    json_t *const json = json_pack("{ss ss ss}", "from", pair->from->name, "to", pair->to->name,
                                   "kind", kinds[pair->kind]);
    bool ok;

    if (is_timed(time))
        ok = !json_object_update_new(json, finding_to_json(&time->finding)) &&
             !json_object_update_new(
                 json, json_pack("{so* sf sI sO}", "at_least",
                                 time->finding.bound ? json_real(time->at_least) : NULL,
                                 "chain_cycles", time->chain_cycles, "steps",
                                 (json_int_t)time->steps, "partners", time->partners));
    else
        ok = !json_object_update_new(json, json_pack("{sn sO}", "cycles", "error", time->error));
    if (ok)
        return json;
    json_decref(json);
    return NULL;
}

json_t *latency_to_json(const struct subject *subject, const struct latencies *latencies,
                        int headline)
{
    json_t *const pairs = json_array();

    for (size_t i = 0; i < latencies->count; i++) {
        if (json_array_append_new(pairs,
                                  pair_to_json(&latencies->pairs[i], &latencies->times[i]))) {
            json_decref(pairs);
            return NULL;
        }
    }
    const json_t *const head = headline < 0 ? NULL : json_array_get(pairs, (size_t)headline);
    return json_pack("{sb sO* sO* sO* sO* so}", "has_dependency", chain_has_dependency(subject),
                     "from", json_object_get(head, "from"), "to", json_object_get(head, "to"),
                     "bound", json_object_get(head, "bound"), "why", json_object_get(head, "why"),
                     "pairs", pairs);
}
