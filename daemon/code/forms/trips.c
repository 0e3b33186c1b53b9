#include "daemon/code/forms/trips.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

struct trip_times {
    pthread_mutex_t lock;
    json_t *by_code; /* {"cycles", "asm"}; only stable times are kept */
};

struct trip_times *trip_times_create(void)
{
    struct trip_times *const times = malloc(sizeof *times);
    json_t *const by_code = json_object();

    if (!times || !by_code) {
        free(times);
        json_decref(by_code);
        return NULL;
    }
    *times = (struct trip_times){PTHREAD_MUTEX_INITIALIZER, by_code};
    return times;
}

void trip_times_destroy(struct trip_times *times)
{
    if (times)
        json_decref(times->by_code);
    free(times);
}

/* A chain takes a whole number of cycles, so its noise need not pass into every latency. */
static double round_if_near(double cycles)
{
    return study_agree(cycles, round(cycles)) ? round(cycles) : cycles;
}

/* Frees snippet. The caller owns the entry. */
static json_t *time_trip(const struct study *study, struct snippet *snippet, bool *stable,
                         struct error *err)
{
    struct trip_times *const times = study->trip_times;
    /* The time is shared, so no job's controls may shape it. */
    const struct job plain = {.controls.timeout_ms = study->job->controls.timeout_ms};
    struct study own = *study;
    struct result result = {0};
    char key[HASH_TEXT_SIZE];

    hex_hash(snippet->code.data, snippet->code.size, key);
    pthread_mutex_lock(&times->lock);
    json_t *entry = json_deep_copy(json_object_get(times->by_code, key));
    pthread_mutex_unlock(&times->lock);
    own.job = &plain;
    if (entry) {
        snippet_free(snippet);
    } else if (study_time(&own, snippet, 1, NULL, &result, err)) {
        const double cycles = round_if_near(result.measurements[0].per_snippet);

        entry = json_pack("{sf so}", "cycles", cycles, "asm", study_code_text(&result));
        if (!entry)
            error_out_of_memory(err);
        *stable &= result.stable;
        pthread_mutex_lock(&times->lock);
        if (result.stable && cycles == round(cycles))
            json_object_set_new(times->by_code, key, json_deep_copy(entry));
        pthread_mutex_unlock(&times->lock);
    }
    result_free(&result);
    return entry;
}

/* Of two partners that can only be timed together, each takes a cycle at least. A load from a store
 * may take none. */
static bool add_partner(const struct study *study, const struct pair *pair,
                        const struct partner *partner, struct way_time *way, struct error *err)
{
    double least = 0, most = INFINITY;
    struct snippet snippet;
    json_t *trip = NULL;

    if (partner->from != BANK_MEMORY) {
        if (!partners_build_trip(study->subject, partner, pair->to, pair->from, &snippet))
            return study_unbuildable(err);
        if (!(trip = time_trip(study, &snippet, &way->stable, err)))
            return false;
        const double cycles = json_number_value(json_object_get(trip, "cycles"));
        least = partner->from == partner->to ? cycles : fmin(1, cycles / 2);
        most = partner->from == partner->to ? cycles : cycles - least;
    }
    way->least += least;
    way->most += most;
    return !json_array_append_new(way->partners,
                                  json_pack("{ss ss sf so? so?}", "from",
                                            partners_bank_name(partner->from), "to",
                                            partners_bank_name(partner->to), "least", least, "most",
                                            json_real(most), "timed", trip)) ||
           error_out_of_memory(err);
}

bool trips_time_way(const struct study *study, const struct pair *pair, struct way_time *out,
                    struct error *err)
{
    *out = (struct way_time){.stable = true, .partners = json_array()};
    if (!out->partners)
        return error_out_of_memory(err);
    for (size_t i = 0; i < pair->way.count; i++)
        if (!add_partner(study, pair, &pair->way.partners[i], out, err))
            return false;
    return true;
}
