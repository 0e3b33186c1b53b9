/* The JSON formats of benchmark trackers, which know a benchmark by its name alone. */
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "daemon/history/export_format.h"
#include "daemon/store/clock.h"
#include "daemon/store/text.h"

/* The longest names that Bencher takes. */
enum { TITLE_BYTES = 1024, MEASURE_BYTES = 64, SHORT_HASH = 8 };

/* Takes over title. */
static json_t *extend(json_t *title, const char *part, int most)
{
    if (!title || !part || !*part)
        return title;

    json_t *const longer = json_sprintf("%s/%.*s", json_string_value(title), most, part);
    json_decref(title);
    return longer;
}

/* The name, then what tells this variant from the name's others, then key, which may be NULL. */
static json_t *title_of(const struct roster_entry *entry, const char *key)
{
    const char *const plain = job_mode_name(MODE_CYCLES);
    json_t *title = json_string(entry->name);

    title = extend(title, entry->cpu, TITLE_BYTES);
    title = extend(title, entry->inputs, SHORT_HASH);
    if (entry->mode && strcmp(entry->mode, plain) != 0 && (!key || strcmp(entry->mode, key) != 0))
        title = extend(title, entry->mode, TITLE_BYTES);
    if (key && strcmp(key, plain) != 0)
        title = extend(title, key, TITLE_BYTES);
    return title;
}

/* Takes over title. A job may be called what another one's title came to. */
static json_t *make_unique(const struct exporter *exporter, json_t *title)
{
    title = hex_shorten(title, TITLE_BYTES);
    while (title) {
        const int64_t claims = roster_claim(exporter->roster, json_string_value(title));
        if (claims <= 1)
            break;

        json_t *const numbered = json_sprintf("%s#%" PRId64, json_string_value(title), claims);
        json_decref(title);
        title = hex_shorten(numbered, TITLE_BYTES);
    }
    return title;
}

/* Takes over json, which is NULL when out of memory. */
static bool print(const struct exporter *exporter, const char *before, json_t *json,
                  struct error *err)
{
    fputs(before, exporter->out);
    json_dumpf(json, exporter->out, TEXT_MEASURED);
    json_decref(json);
    return json || error_out_of_memory(err);
}

/* ---- Bencher */

/* Bencher's own measure "latency" is in nanoseconds. */
static json_t *measure_name(const char *key)
{
    const bool add_unit = export_key_is_cycles(key) && strcmp(key, job_mode_name(MODE_CYCLES)) != 0;

    return hex_shorten(json_sprintf("%s%s", key, add_unit ? "_cycles" : ""), MEASURE_BYTES);
}

static json_t *real_at(const json_t *json, const char *path)
{
    return json_real(path_number(json, path)); /* NULL for NAN */
}

/* NULL if the job has no value. */
static json_t *bmf_measures(const struct exporter *exporter, const json_t *job)
{
    json_t *measures = NULL;
    size_t index = 0;

    for (const json_t *value; (value = export_next_value(exporter, job, &index));) {
        json_t *const name = measure_name(path_text(value, "key"));

        measures = measures ? measures : json_object();
        json_object_set_new(measures, json_string_value(name),
                            json_pack("{so so* so*}", "value", real_at(value, "per_snippet"),
                                      "lower_value", real_at(value, "low"), "upper_value",
                                      real_at(value, "high")));
        json_decref(name);
    }
    return measures;
}

static bool bmf_write(struct exporter *exporter, json_t *job, struct error *err)
{
    json_t *const measures = bmf_measures(exporter, job);

    if (!measures)
        return true;
    const bool titled = print(exporter, exporter->written++ ? ",\n" : "{\n",
                              make_unique(exporter, title_of(exporter->entry, NULL)), err);
    return print(exporter, ":", measures, err) && titled;
}

static bool bmf_end(struct exporter *exporter, struct error *err)
{
    (void)err;
    fputs(exporter->written ? "\n}\n" : "{}\n", exporter->out);
    return true;
}

const struct export_format bmf_format = {
    .name = "bmf",
    .content_type = "application/json",
    .order = EXPORT_FIRST_BY_NAME,
    .detail = DETAIL_BRIEF,
    .write = bmf_write,
    .end = bmf_end,
};

static bool bmf1_write(struct exporter *exporter, json_t *job, struct error *err)
{
    const struct roster_entry *const entry = exporter->entry;
    int64_t *const open_family = exporter->state;
    json_t *const measures = bmf_measures(exporter, job);

    if (!measures)
        return true;

    json_t *const parameters =
        entry->mode || entry->cpu || entry->inputs
            ? json_pack("{ss* ss* so*}", "mode", entry->mode, "cpu", entry->cpu, "inputs",
                        entry->inputs ? json_sprintf("%.*s", SHORT_HASH, entry->inputs) : NULL)
            : NULL;
    const bool opens = !exporter->written || *open_family != entry->family;
    const bool titled = !opens || print(exporter, exporter->written ? "],\n" : "{\n",
                                        json_string(entry->name), err);
    *open_family = entry->family;
    exporter->written++;
    return print(exporter, opens ? ":[" : ",",
                 json_pack("{so* so}", "parameters", parameters, "measures", measures), err) &&
           titled;
}

static bool bmf1_end(struct exporter *exporter, struct error *err)
{
    if (exporter->written)
        fputc(']', exporter->out);
    return bmf_end(exporter, err);
}

const struct export_format bmf1_format = {
    .name = "bmf1",
    .content_type = "application/json",
    .order = EXPORT_FIRST_BY_NAME,
    .detail = DETAIL_BRIEF,
    .state_size = sizeof(int64_t),
    .write = bmf1_write,
    .end = bmf1_end,
};

/* ---- github-action-benchmark */

static const char *unit_of(const char *key)
{
    if (export_key_is_cycles(key) || !fnmatch("*[-_:]cycles", key, FNM_CASEFOLD))
        return "cycles";
    if (!strcmp(key, "decode_ns") || strcasestr(key, "task-clock") || strcasestr(key, "cpu-clock"))
        return "ns";
    return !strcmp(key, "instructions") || !strcmp(key, "uops") ? key : "events";
}

static bool github_action_write(struct exporter *exporter, json_t *job, struct error *err)
{
    const char *const cpu = path_text(job, "result.host.cpu_model");
    size_t index = 0;

    for (const json_t *value; (value = export_next_value(exporter, job, &index));) {
        const char *const key = path_text(value, "key");
        const double middle = path_number(value, "per_snippet");
        const double spread =
            fmax(middle - path_number(value, "low"), path_number(value, "high") - middle);
        json_t *const item = json_pack(
            "{so ss sf so* so}", "name", make_unique(exporter, title_of(exporter->entry, key)),
            "unit", unit_of(key), "value", middle, "range",
            isfinite(spread) ? json_sprintf("\u00b1 %.3g", spread) : NULL, "extra",
            json_sprintf("%s, clock %s, job %s", cpu ? cpu : "unknown CPU",
                         path_text(job, "result.clock"), path_text(job, "id")));
        if (!print(exporter, exporter->written++ ? ",\n" : "[\n", item, err))
            return false;
    }
    return true;
}

static bool github_action_end(struct exporter *exporter, struct error *err)
{
    (void)err;
    fputs(exporter->written ? "\n]\n" : "[]\n", exporter->out);
    return true;
}

const struct export_format github_action_format = {
    .name = "github-action",
    .content_type = "application/json",
    .order = EXPORT_FIRST_BY_NAME,
    .detail = DETAIL_BRIEF,
    .write = github_action_write,
    .end = github_action_end,
};

/* ---- Google Benchmark */

struct gbench_context {
    json_t *host; /* of the first result */
    double mhz;
};

/* The result's "nanoseconds" are those of its measurement "cycles", which in mode decode is not
 * the first. */
static double nanoseconds_per_cycle(const json_t *job)
{
    const json_t *const cycles = export_find(job, job_mode_name(MODE_CYCLES));
    const double stated = path_number(job, "result.nanoseconds_per_cycle");

    return isfinite(stated)
               ? stated
               : path_number(job, "result.nanoseconds") / path_number(cycles, "per_snippet");
}

static json_t *gbench_run(const struct roster_entry *entry, const char *key)
{
    json_t *const title = title_of(entry, key);

    return json_pack("{sO sI sI so ss sI sI si}", "name", title, "family_index",
                     (json_int_t)entry->family, "per_family_instance_index",
                     (json_int_t)entry->variant, "run_name", title, "run_type", "iteration",
                     "repetitions", (json_int_t)entry->repetitions, "repetition_index",
                     (json_int_t)entry->repetition, "threads", 1);
}

/* Counters become user counters, which stand beside the run's own members. */
static json_t *gbench_timed_run(const struct exporter *exporter, const json_t *job,
                                const json_t *value)
{
    const double cycles = path_number(value, "per_snippet");
    const double nanoseconds = cycles ? cycles * nanoseconds_per_cycle(job) : 0;
    json_t *const run = gbench_run(exporter->entry, path_text(value, "key"));
    size_t index = 0;

    if (json_object_update_new(run, json_pack("{sO sf sf ss sf}", "iterations",
                                              path_member(job, "result.validation.repetitions"),
                                              "real_time", nanoseconds, "cpu_time", nanoseconds,
                                              "time_unit", "ns", "cycles", cycles)) != 0) {
        json_decref(run);
        return NULL;
    }
    for (const json_t *counter; (counter = export_next_value(exporter, job, &index));) {
        const char *const key = path_text(counter, "key");
        if (!export_key_is_cycles(key) && !json_object_get(run, key))
            json_object_set(run, key, json_object_get(counter, "per_snippet"));
    }
    return run;
}

/* A run with "error_occurred" must have times too, which compare.py would take for a speed-up. So
 * what has no time is left out. */
static bool gbench_write(struct exporter *exporter, json_t *job, struct error *err)
{
    struct gbench_context *const context = exporter->state;
    const double period = nanoseconds_per_cycle(job);
    size_t index = 0;

    if (!context->host && isfinite(period) && period > 0)
        *context =
            (struct gbench_context){json_incref(path_member(job, "result.host")), 1000 / period};
    for (const json_t *value;
         isfinite(period) && (value = export_next_value(exporter, job, &index));)
        if (export_key_is_cycles(path_text(value, "key")) &&
            !print(exporter, exporter->written++ ? ",\n" : "\n",
                   gbench_timed_run(exporter, job, value), err))
            return false;
    return true;
}

static bool gbench_begin(struct exporter *exporter, struct error *err)
{
    (void)err;
    fputs("{\"benchmarks\":[", exporter->out);
    return true;
}

/* The context comes last, since it describes the machine of the results. */
static bool gbench_end(struct exporter *exporter, struct error *err)
{
    const struct gbench_context *const context = exporter->state;
    const char *const hostname = path_text(context->host, "hostname");

    fputs("\n],\"context\":{\"date\":", exporter->out);
    text_time(exporter->out, clock_now_us(CLOCK_REALTIME));
    fputs(",\"host_name\":", exporter->out);
    text_string(exporter->out, hostname ? hostname : "");
    if (context->host)
        fprintf(exporter->out, ",\"mhz_per_cpu\":%.0f", context->mhz);
    fputs(
        ",\"executable\":\"snipbenchd\",\"num_cpus\":1,\"caches\":[],\"json_schema_version\":1}}\n",
        exporter->out);
    (void)err;
    return true;
}

static void gbench_release(struct exporter *exporter)
{
    json_decref(((struct gbench_context *)exporter->state)->host);
}

const struct export_format gbench_format = {
    .name = "gbench",
    .content_type = "application/json",
    .order = EXPORT_ALL_BY_NAME,
    .detail = DETAIL_BRIEF,
    .state_size = sizeof(struct gbench_context),
    .write = gbench_write,
    .begin = gbench_begin,
    .end = gbench_end,
    .release = gbench_release,
};
