#include "tests/support/farm.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/require.h"

enum {
    NAME_SIZE = 44,
    RETRY_US = 3000,
    LISTING_US = 10000,
    SOUND_JOBS = 8,    /* of a batch; the rest have bad code, which costs the worker no time */
    LARGE_JOBS = 4500, /* the daemon writes this many in three commits */
};

/* The largest request of each client; 0 is a single job. */
static const unsigned client_sizes[] = {0, 0, 0, 40, LARGE_JOBS};

/* One request, whose jobs all have the name "CLIENT-NUMBER". */
struct note {
    unsigned size;
    bool refused;      /* and never left unanswered */
    struct id id;      /* empty unless acknowledged */
    char ended_at[40]; /* of a single job, as first shown */
};

struct client {
    struct farm *farm;
    pthread_t thread;
    struct http *http;
    unsigned seed;
    struct note *notes;
    size_t note_count;
};

struct farm {
    struct client clients[COUNT_OF(client_sizes)], lister;
    atomic_bool stopping;
    atomic_size_t unanswered, refused, replayed, bad_replies;
};

static size_t complain(const char *what, const char *detail)
{
    fprintf(stderr, "%s: %.300s\n", what, detail);
    return 1;
}

/* NULL if there is no reply. */
static const struct http_reply *ask(struct client *client, const struct http_request *request)
{
    const struct http_reply *const reply = http_try(client->http, request);

    if (!reply || reply->status == 503)
        usleep(RETRY_US);
    if (reply && (!reply->json || (reply->status != 200 && reply->status != 202 &&
                                   (reply->status != 503 || !request->body))))
        client->farm->bad_replies += complain(request->path, reply->body);
    return reply;
}

/* The caller frees it. */
static char *make_body(struct client *client, const char *name, unsigned size)
{
    static const char *const codes[] = {"'hex': '4801d8'", "'hex': '480fafc0'", "'asm': 'nop'"};
    char *text = NULL;
    size_t length = 0;
    FILE *const out = open_memstream(&text, &length);
    const char *const code = codes[(size_t)rand_r(&client->seed) % COUNT_OF(codes)];

    fprintf(out, "{%s'name': '%s', 'samples': 3, 'timeout_ms': 600000, %s",
            size ? "'defaults': {" : "", name, size ? "'labels': {'os': 'a'}}, 'jobs': [" : code);
    for (unsigned i = 0; i < size; i++)
        fprintf(out, "%s{%s}", i ? "," : "", i < SOUND_JOBS ? code : "'hex': 'zz'");
    fputs(size ? "]}" : "}", out);
    fclose(out);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}

/* With a key it tries until it is acknowledged; without, once. */
static const struct http_reply *post(struct client *client, const char *route, const char *name,
                                     const char *body, struct note *note)
{
    struct farm *const farm = client->farm;
    const bool keyed = rand_r(&client->seed) % 2, waits = rand_r(&client->seed) % 2;
    char path[64], key[64];

    snprintf(path, sizeof path, "%s?wait=%d", route, waits ? 50 : 0);
    snprintf(key, sizeof key, "Idempotency-Key: %s", name);
    const struct http_request request = {
        .path = path, .body = body, .headers = keyed ? ARGS(key) : NULL};
    do {
        const struct http_reply *const reply = ask(client, &request);
        if (reply && json_at(reply->json, "id")) {
            farm->replayed += *http_header(reply, "idempotent-replayed") != '\0';
            return reply;
        }
        ++*(reply ? &farm->refused : &farm->unanswered);
        note->refused = reply && !keyed;
    } while (keyed);
    return NULL;
}

static bool has_ended(const struct http_reply *reply)
{
    const char *const state = json_string_value(json_at(reply->json, "state"));

    return !state || (strcmp(state, "queued") != 0 && strcmp(state, "running") != 0);
}

static void submit_and_await(struct client *client, const char *name, unsigned batch_size,
                             struct note *note)
{
    const char *const route = batch_size ? "/v1/batches" : "/v1/jobs";
    char *const body = make_body(client, name, batch_size);
    const struct http_reply *reply = post(client, route, name, body, note);
    char path[128];

    free(body);
    if (!reply)
        return;
    snprintf(note->id.text, sizeof note->id.text, "%s", json_text_at(reply->json, "id"));
    snprintf(path, sizeof path, "%s/%s?wait=50", route, note->id.text);
    while (!reply || !has_ended(reply))
        reply = ask(client, &(struct http_request){.path = path});
    if (json_at(reply->json, "ended_at"))
        snprintf(note->ended_at, sizeof note->ended_at, "%s",
                 json_text_at(reply->json, "ended_at"));
}

static void name_request(const struct client *client, size_t number, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%td-%zu", client - client->farm->clients, number);
}

static void *keep_posting(void *context)
{
    struct client *const client = context;
    const unsigned largest = client_sizes[client - client->farm->clients];

    while (!client->farm->stopping) {
        const unsigned size = largest ? largest - (unsigned)rand_r(&client->seed) % largest / 2 : 0;
        char name[NAME_SIZE];

        client->notes = reallocarray(client->notes, client->note_count + 1, sizeof *client->notes);
        REQUIRE(client->notes, "out of memory");
        client->notes[client->note_count] = (struct note){.size = MAX_OF(size, 1U)};
        name_request(client, client->note_count, name);
        submit_and_await(client, name, size, &client->notes[client->note_count++]);
    }
    return NULL;
}

/* Jobs start and end while they are being listed. */
static void *keep_listing(void *context)
{
    static const char *const paths[] = {"/v1/jobs?state=running", "/v1/jobs?limit=5",
                                        "/v1/results?limit=5"};
    struct client *const client = context;

    for (size_t i = 0; !client->farm->stopping; i++) {
        ask(client, &(struct http_request){.path = paths[i % COUNT_OF(paths)]});
        usleep(LISTING_US);
    }
    return NULL;
}

static void start_client(struct farm *farm, struct client *client, const char *url, unsigned seed,
                         void *(*run)(void *context))
{
    *client = (struct client){.farm = farm, .http = http_connect(url), .seed = seed};
    REQUIRE(pthread_create(&client->thread, NULL, run, client) == 0, "cannot start a thread");
}

struct farm *farm_start(const char *url, unsigned seed)
{
    struct farm *const farm = calloc(1, sizeof *farm);

    REQUIRE(farm, "out of memory");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (size_t i = 0; i < COUNT_OF(farm->clients); i++)
        start_client(farm, &farm->clients[i], url, (unsigned)rand_r(&seed), keep_posting);
    start_client(farm, &farm->lister, url, 0, keep_listing);
    return farm;
}

#define STORED_OF_REQUEST                                                                          \
    "SELECT count(*), total(ifnull(batch, id) = ?2),"                                              \
    " total(state <> iif(request ->> 'hex' IS 'zz', 'failed', 'done')),"                           \
    " min(iif(request ->> 'hex' IS 'zz', NULL, error)),"                                           \
    " strftime('%Y-%m-%dT%H:%M:%S', min(ended) / 1000000, 'unixepoch') ||"                         \
    " printf('.%06dZ', min(ended) % 1000000) FROM jobs WHERE name = ?1"

static void check_note(sqlite3_stmt *row, const char *name, const struct note *note,
                       struct audit *audit)
{
    enum { STORED, UNDER_ID, MISJUDGED, ERROR, ENDED_AT };

    sqlite3_bind_text(row, 1, name, -1, SQLITE_STATIC);
    sqlite3_bind_text(row, 2, note->id.text, -1, SQLITE_STATIC);
    REQUIRE(sqlite3_step(row) == SQLITE_ROW, "cannot read the jobs of %s", name);

    const unsigned stored = (unsigned)sqlite3_column_int(row, STORED);
    if (note->id.text[0]) {
        audit->requests++;
        audit->jobs += note->size;
        if ((unsigned)sqlite3_column_int(row, UNDER_ID) < note->size)
            audit->lost += complain(name, "lost");
        else if (stored > note->size ||
                 (note->ended_at[0] &&
                  strcmp(note->ended_at, (const char *)sqlite3_column_text(row, ENDED_AT)) != 0))
            audit->repeated += complain(name, "ended twice");
    } else if (stored && (note->refused || stored != note->size)) {
        audit->stray += complain(name, note->refused ? "refused, yet stored" : "stored in part");
    }
    if (sqlite3_column_int(row, MISJUDGED))
        audit->misjudged += complain(name, (const char *)sqlite3_column_text(row, ERROR));
    sqlite3_reset(row);
}

static void check_notes(const struct farm *farm, const struct daemon *daemon, struct audit *audit)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *row = NULL;
    char name[NAME_SIZE];

    sqlite3_open_v2(daemon->database, &db, SQLITE_OPEN_READONLY, NULL);
    REQUIRE(sqlite3_prepare_v2(db, STORED_OF_REQUEST, -1, &row, NULL) == SQLITE_OK, "%s",
            sqlite3_errmsg(db));
    for (size_t i = 0; i < COUNT_OF(farm->clients); i++) {
        for (size_t number = 0; number < farm->clients[i].note_count; number++) {
            name_request(&farm->clients[i], number, name);
            check_note(row, name, &farm->clients[i].notes[number], audit);
        }
    }
    sqlite3_finalize(row);
    sqlite3_close(db);
}

static size_t count_inconsistencies(const struct daemon *daemon)
{
    static const char *const queries[] = {
        "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check <> 'ok'",
        "SELECT count(*) FROM pragma_foreign_key_check",
        "SELECT count(*) FROM queue",
        "SELECT count(*) FROM unused_contents",
        "SELECT count(*) FROM batches WHERE total IS NOT done + failed + cancelled"
        " OR total <> (SELECT count(*) FROM jobs WHERE batch = batches.id)",
        "SELECT count(*) FROM jobs"
        " WHERE state = 'done' AND NOT EXISTS (SELECT 1 FROM measurements WHERE job = ended)",
    };
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (api_query_integer(daemon, queries[i]))
            count += complain("not 0", queries[i]);
    return count;
}

static void join(struct client *client)
{
    pthread_join(client->thread, NULL);
    http_close(client->http);
}

struct audit farm_finish(struct farm *farm, const struct daemon *daemon)
{
    farm->stopping = true;
    join(&farm->lister);
    for (size_t i = 0; i < COUNT_OF(farm->clients); i++)
        join(&farm->clients[i]);
    /* Nobody waits for what was stored without a reply. */
    while (json_array_size(json_at(http_get(daemon->http, "/v1/jobs?limit=1")->json, "items")))
        usleep(LISTING_US);

    struct audit audit = {.unanswered = farm->unanswered,
                          .refused = farm->refused,
                          .replayed = farm->replayed,
                          .bad_replies = farm->bad_replies,
                          .inconsistent = count_inconsistencies(daemon)};
    check_notes(farm, daemon, &audit);
    for (size_t i = 0; i < COUNT_OF(farm->clients); i++)
        free(farm->clients[i].notes);
    free(farm);
    return audit;
}

size_t audit_count_faults(const struct audit *audit)
{
    return audit->lost + audit->repeated + audit->stray + audit->misjudged + audit->bad_replies +
           audit->inconsistent;
}
