/* The JSON form of a job. */
#include "daemon/store/internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "daemon/store/record.h"
#include "daemon/store/text.h"
#include "proto/bulk_json.h"

enum job_column {
    COLUMN_ENDED,
    COLUMN_SUBMITTED,
    COLUMN_SUBMITTER,
    COLUMN_STATE,
    COLUMN_NAME,
    COLUMN_LABELS,
    COLUMN_REQUEST,
    COLUMN_ERROR,
    COLUMN_HOST,
    COLUMN_CPU,
    COLUMN_CLOCK,
    COLUMN_STABLE,
    COLUMN_CODE_HASH,
    COLUMN_DETAILS,
    COLUMN_START,
    COLUMN_WANTS_RAW,
};

struct printer {
    struct database *db;
    FILE *out;
    int64_t key;
    int64_t largest_member;
    json_t *omitted; /* NULL while there is nothing */
};

static void omit(struct printer *printer, const char *object, const char *member)
{
    if (!printer->omitted)
        printer->omitted = json_array();
    json_array_append_new(printer->omitted, json_sprintf("%s.%s", object, member));
}

static void print_opening(FILE *out, const struct job_ref *ref, const char *state, const char *name,
                          int64_t submitted_us, const char *submitter)
{
    char id[JOB_ID_SIZE];

    id_format(ref, id);
    fprintf(out, "{\"id\":\"%s\",\"state\":\"%s\",\"name\":", id, state);
    text_string(out, name);
    if (ref->position >= 0)
        fprintf(out, ",\"batch\":\"%s\",\"index\":%" PRId32, ref->submission, ref->position);
    if (submitter && *submitter) {
        fputs(",\"submitter\":", out);
        text_string(out, submitter);
    }
    fputs(",\"submitted_at\":", out);
    text_time(out, submitted_us);
}

static void print_closing(struct printer *printer)
{
    if (printer->omitted) {
        fputs(",\"omitted\":", printer->out);
        json_dumpf(printer->omitted, printer->out, JSON_COMPACT);
        json_decref(printer->omitted);
    }
    fputc('}', printer->out);
}

/* The members of a stored object, without its braces: those in rest, then its parts. */
static void print_members(struct printer *printer, const char *object, const char *rest,
                          bool after_others)
{
    const size_t size = strlen(rest) - strlen("{}");
    const char *separator = size || after_others ? "," : "";
    sqlite3_stmt *const part = database_query(
        printer->db,
        "SELECT member, iif(size <= ?, json, NULL) FROM parts JOIN contents ON id = content"
        " WHERE job = ? AND object = ?",
        SQL_VALUES(sql_integer(printer->largest_member), sql_integer(printer->key),
                   sql_text(object)));

    if (size && after_others)
        fputc(',', printer->out);
    fwrite(rest + 1, 1, size, printer->out);
    while (database_next(printer->db, part)) {
        const char *const json = sql_column_text(part, 1);
        if (json) {
            fprintf(printer->out, "%s\"%s\":%s", separator, sql_column_text(part, 0), json);
            separator = ",";
        } else {
            omit(printer, object, sql_column_text(part, 0));
        }
    }
}

static void print_measurements(struct printer *printer, bool raw)
{
    enum { KEY, FIRST_REAL, SAMPLES = FIRST_REAL + 4, KEPT };
    FILE *const out = printer->out;
    sqlite3_stmt *const row = database_query(
        printer->db,
        "SELECT key, per_snippet, per_instruction, low, high, samples, iif(?, (SELECT kept FROM"
        " samples s WHERE s.job = m.job AND s.position = m.position), NULL)"
        " FROM measurements m WHERE job = ? ORDER BY position",
        SQL_VALUES(sql_integer(raw), sql_integer(printer->key)));

    fputs(",\"measurements\":[", out);
    for (const char *separator = ""; database_next(printer->db, row); separator = ",") {
        fprintf(out, "%s{\"key\":", separator);
        text_string(out, sql_column_text(row, KEY));
        for (int i = FIRST_REAL; i < SAMPLES; i++) {
            fprintf(out, ",\"%s\":", sqlite3_column_name(row, i));
            text_real(out, sqlite3_column_type(row, i) == SQLITE_NULL
                               ? NAN
                               : sqlite3_column_double(row, i));
        }
        fprintf(out, ",\"samples\":%d", sqlite3_column_int(row, SAMPLES));
        if (sql_column_text(row, KEPT))
            fprintf(out, ",\"raw\":%s", sql_column_text(row, KEPT));
        fputc('}', out);
    }
    fputc(']', out);
}

static const char *integer_or_null(sqlite3_stmt *row, int column)
{
    const char *const digits = sql_column_text(row, column);

    return digits ? digits : "null";
}

static void print_validation(struct printer *printer)
{
    sqlite3_stmt *const row = database_row(printer->db, "SELECT * FROM validation WHERE job = ?",
                                           SQL_VALUES(sql_integer(printer->key)));

    if (!row)
        return;
    fputs(",\"validation\":{", printer->out);
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++)
        fprintf(printer->out, "\"%s\":%s,", result_validation_name(i),
                integer_or_null(row, (int)i + 1));
    fprintf(printer->out, "\"dropped\":%s,\"repetitions\":%s}",
            integer_or_null(row, VALIDATION_COUNT + 1), integer_or_null(row, VALIDATION_COUNT + 2));
}

static void print_result(struct printer *printer, sqlite3_stmt *job)
{
    FILE *const out = printer->out;

    fprintf(out, ",\"result\":{\"host\":%s,\"cpu\":%s,\"clock\":\"%s\",\"stable\":%s",
            sql_column_text(job, COLUMN_HOST), integer_or_null(job, COLUMN_CPU),
            sql_column_text(job, COLUMN_CLOCK),
            sqlite3_column_int(job, COLUMN_STABLE) ? "true" : "false");
    print_measurements(printer, sqlite3_column_int(job, COLUMN_WANTS_RAW));
    print_validation(printer);
    fputs(",\"code_hash\":", out);
    text_string(out, sql_column_text(job, COLUMN_CODE_HASH));
    print_members(printer, "result", sql_column_text(job, COLUMN_DETAILS), true);
    if (sql_column_text(job, COLUMN_START)) {
        fputs(",\"start\":{", out);
        print_members(printer, "result.start", sql_column_text(job, COLUMN_START), false);
        fputc('}', out);
    }
    fputc('}', out);
}

static enum job_state print_row(struct printer *printer, const struct job_ref *ref,
                                sqlite3_stmt *job)
{
    FILE *const out = printer->out;
    const char *const error = sql_column_text(job, COLUMN_ERROR);
    const bool done = sql_column_text(job, COLUMN_DETAILS) != NULL;

    printer->key = sqlite3_column_int64(job, COLUMN_ENDED);
    print_opening(out, ref, sql_column_text(job, COLUMN_STATE), sql_column_text(job, COLUMN_NAME),
                  sqlite3_column_int64(job, COLUMN_SUBMITTED),
                  sql_column_text(job, COLUMN_SUBMITTER));
    fputs(",\"ended_at\":", out);
    text_time(out, printer->key);
    fprintf(out, ",\"labels\":%s,\"job\":{", sql_column_text(job, COLUMN_LABELS));
    print_members(printer, "job", sql_column_text(job, COLUMN_REQUEST), false);
    fputc('}', out);
    if (error)
        fprintf(out, ",\"error\":%s", error);
    if (done)
        print_result(printer, job);
    print_closing(printer);
    return done ? STATE_DONE : error ? STATE_FAILED : STATE_CANCELLED;
}

static bool print_ended(struct store *store, struct printer *printer, const struct job_ref *ref,
                        enum job_state *shown, struct error *err)
{
    char id[JOB_ID_SIZE];

    printer->db = store_borrow_reader(store, err);
    if (!printer->db)
        return false;
    id_format(ref, id);
    sqlite3_stmt *const job = database_row(
        printer->db,
        "SELECT ended, submitted, submitter, state, name, labels, request, error, description, cpu,"
        " clock, stable, code_hash, details, start, request ->> 'raw_samples'"
        " FROM jobs JOIN hosts ON hosts.id = host WHERE jobs.id = ?",
        SQL_VALUES(sql_text(id)));
    if (job)
        *shown = print_row(printer, ref, job);
    else
        error_set(err, ERROR_NOT_FOUND, "there is no job %s", id);
    return store_return_reader(store, printer->db, err) && job;
}

static void print_pending(struct printer *printer, const struct job_ref *ref, enum job_state state,
                          json_t *request, const struct arrival *arrival)
{
    struct job job = {0};
    struct error ignored;
    char hash[HASH_TEXT_SIZE];
    const char *member = NULL;
    json_t *value = NULL;
    void *next = NULL;
    const bool valid = job_parse(request, &job, &ignored);

    print_opening(printer->out, ref, store_state_name(state),
                  valid ? record_early_name(&job, hash) : NULL, arrival->submitted_us,
                  arrival->submitter);
    fputs(",\"labels\":", printer->out);
    if (valid && job.labels)
        json_dumpf(job.labels, printer->out, TEXT_EXACT);
    else
        fputs("{}", printer->out);
    if (valid)
        job_free(&job);
    json_object_foreach_safe (request, next, member, value) {
        if (printer->largest_member < INT64_MAX &&
            (int64_t)json_dumpb(value, NULL, 0, TEXT_EXACT) > printer->largest_member) {
            omit(printer, "job", member);
            json_object_del(request, member);
        }
    }
    char *const text = bulk_json_dump(request, text_as_given(request));
    fprintf(printer->out, ",\"job\":%s", text ? text : "null");
    free(text);
    print_closing(printer);
}

bool store_print_job(struct store *store, const struct job_ref *ref, enum job_state pending,
                     enum job_detail detail, FILE *out, enum job_state *shown, struct error *err)
{
    struct printer printer = {
        .out = out,
        .largest_member = detail == DETAIL_LISTED  ? LIMIT_LISTED_MEMBER_BYTES
                          : detail == DETAIL_BRIEF ? 0
                                                   : INT64_MAX,
    };

    /* The queue first: a job that leaves it meanwhile is then found among the ended ones. */
    if (pending < STATE_DONE) {
        struct arrival arrival;
        json_t *const request = store_load_request(store, ref, &arrival, err);
        if (request) {
            print_pending(&printer, ref, pending, request, &arrival);
            json_decref(request);
            *shown = pending;
            return true;
        }
        if (err->code != ERROR_NOT_FOUND)
            return false;
    }
    return print_ended(store, &printer, ref, shown, err);
}
