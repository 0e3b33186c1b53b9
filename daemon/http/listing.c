#include "daemon/http/listing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/llvm_names.h"
#include "daemon/http/reply.h"
#include "daemon/log.h"
#include "daemon/store/courtesy.h"
#include "proto/macros.h"

enum { DEFAULT_PAGE_ITEMS = 100, CHUNK_BYTES = 48 << 10 };

struct stream {
    struct request *request;
    /* Prints a little more, or sets finished. */
    bool (*produce)(struct stream *stream, struct error *err);
    bool finished;
    bool flush; /* send what there is before producing more */

    FILE *out;
    char *text;
    size_t size, sent;

    struct listing listing;
    size_t printed; /* of the page */
    bool has_items;
    struct exporter *exporter;
    struct courtesy courtesy;

    struct job_ref next; /* when following a batch */
    uint32_t total;
};

bool listing_read_paging(const struct request *request, size_t *limit, int64_t *cursor,
                         struct error *err)
{
    int64_t items = DEFAULT_PAGE_ITEMS;

    *cursor = 0;
    if (!request_integer(request, "cursor", 1, INT64_MAX, cursor, err))
        return error_set(err, ERROR_INVALID, "cursor: give the \"next\" of the page before");
    if (!request_integer(request, "limit", 1, LIMIT_PAGE_ITEMS, &items, err))
        return false;
    *limit = (size_t)items;
    return true;
}

static bool refuse_unless(bool applies, const struct request *request, const char *name,
                          const char *formats, struct error *err)
{
    return applies || !request_parameter(request, name) ||
           error_set(err, ERROR_INVALID, "%s: this goes only with format %s", name, formats);
}

bool listing_read_format(const struct request *request, struct listing *listing, struct error *err)
{
    static const char *const formats[] = {"json", "ndjson", EXPORT_FORMAT_NAMES, NULL};
    struct export_options *const options = &listing->options;
    const char *format = NULL;
    int64_t llvm = 0;

    if (!request_choice(request, "format", formats, &format, err) ||
        !request_boolean(request, "unstable", &options->keep_unstable, err) ||
        !request_integer(request, "llvm", LLVM_OLDEST_VERSION, LLVM_NEWEST_VERSION, &llvm, err))
        return false;
    if (format)
        listing->format = format == formats[LISTING_JSON]     ? LISTING_JSON
                          : format == formats[LISTING_NDJSON] ? LISTING_NDJSON
                                                              : LISTING_EXPORT;
    options->format = format ? format : formats[listing->format];
    options->key = request_parameter(request, "key");
    options->columns = request_parameter(request, "columns");
    options->llvm = (uint32_t)llvm;

    const bool exports = listing->format == LISTING_EXPORT;
    const bool csv = !strcmp(options->format, "csv");
    return refuse_unless(exports, request, "key", "csv, or that of another tool", err) &&
           refuse_unless(exports && !csv, request, "unstable",
                         "exegesis, gbench, bmf, bmf1 or github-action", err) &&
           refuse_unless(csv, request, "columns", "csv", err) &&
           refuse_unless(!strcmp(options->format, "exegesis"), request, "llvm", "exegesis", err);
}

static bool produce_drained(struct stream *stream, struct error *err)
{
    courtesy_give_way(&stream->courtesy);
    return export_drain(stream->exporter, &stream->finished, err);
}

static bool end_page(struct stream *stream, struct error *err)
{
    struct listing *const listing = &stream->listing;
    const struct patience client = request_patience(stream->request->connection, 0);

    if (listing->all_pages && listing->page.next) {
        /* An export may read many pages before a write would show that the client has gone. */
        if (stream->exporter && client.gave_up(client.context))
            return error_set(err, ERROR_CANCELLED, "the client hung up");
        stream->printed = 0;
        return store_find_results(stream->request->store, &listing->filter, listing->page.next,
                                  LIMIT_PAGE_ITEMS, &listing->page, err);
    }
    if (stream->exporter) {
        stream->produce = produce_drained;
        return true;
    }
    if (listing->format == LISTING_JSON && listing->page.next)
        fprintf(stream->out, "],\"next\":\"%" PRId64 "\"}\n", listing->page.next);
    else if (listing->format == LISTING_JSON)
        fputs("],\"next\":null}\n", stream->out);
    stream->finished = true;
    return true;
}

/* A job may be listed before it is on disk, or be deleted after it was listed: it is then
 * left out. */
static bool print_item(struct stream *stream, const struct job_ref *ref, enum job_detail detail,
                       struct error *err)
{
    const struct request *const request = stream->request;
    const bool as_lines = stream->listing.format == LISTING_NDJSON;
    const long start = ftell(stream->out);
    enum job_state shown = STATE_DONE;

    if (!as_lines && stream->has_items)
        fputc(',', stream->out);
    if (!store_print_job(request->store, ref, pool_state(request->pool, ref), detail, stream->out,
                         &shown, err))
        return err->code == ERROR_NOT_FOUND && fseek(stream->out, start, SEEK_SET) == 0;
    if (as_lines)
        fputc('\n', stream->out);
    stream->has_items = true;
    return true;
}

static bool produce_listed(struct stream *stream, struct error *err)
{
    const struct listing *const listing = &stream->listing;

    courtesy_give_way(&stream->courtesy);
    if (stream->printed == listing->page.count)
        return end_page(stream, err);

    const struct job_ref *const ref = &listing->page.refs[stream->printed++];
    return stream->exporter ? export_add(stream->exporter, ref, err)
                            : print_item(stream, ref, DETAIL_LISTED, err);
}

static bool produce_followed(struct stream *stream, struct error *err)
{
    const struct request *const request = stream->request;
    const struct patience patience = request_patience(request->connection, LIMIT_WAIT_SECONDS);

    if (!pool_wait(request->pool, &stream->next, &patience))
        return error_set(err, ERROR_CANCELLED, "the wait for a job was cut short");
    if (!print_item(stream, &stream->next, DETAIL_WHOLE, err))
        return false;
    stream->finished = (uint32_t)++stream->next.position == stream->total;
    stream->flush =
        ftell(stream->out) > 0 && pool_state(request->pool, &stream->next) != STATE_DONE;
    return true;
}

static bool fill(struct stream *stream, struct error *err)
{
    bool ok = true;

    while (ok && !stream->finished && !stream->flush && ftell(stream->out) < CHUNK_BYTES)
        ok = stream->produce(stream, err);
    return ok && ((fflush(stream->out) == 0 && !ferror(stream->out)) || error_out_of_memory(err));
}

static bool refill(struct stream *stream, struct error *err)
{
    rewind(stream->out);
    stream->sent = 0;
    stream->flush = false;
    request_expect_client(stream->request->connection, false);
    const bool ok = fill(stream, err);
    request_expect_client(stream->request->connection, true);
    return ok;
}

/* After a failure the connection closes without the last chunk, which clients report. */
static ssize_t read_stream(void *context, uint64_t offset, char *buffer, size_t room)
{
    struct stream *const stream = context;
    struct error err;

    (void)offset;
    if (stream->sent == stream->size && !refill(stream, &err)) {
        if (err.code != ERROR_CANCELLED)
            LOG_FAILURE("cannot list jobs: %s", err.message);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t size = MIN_OF(room, stream->size - stream->sent);
    memcpy(buffer, stream->text + stream->sent, size);
    stream->sent += size;
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_stream(void *context)
{
    struct stream *const stream = context;

    export_destroy(stream->exporter);
    if (stream->out)
        fclose(stream->out);
    free(stream->text);
    free(stream);
}

static struct stream *create_stream(struct request *request, struct error *err)
{
    struct stream *const stream = calloc(1, sizeof *stream);

    if (stream) {
        stream->request = request;
        stream->out = open_memstream(&stream->text, &stream->size);
        if (stream->out)
            return stream;
    }
    free(stream);
    error_out_of_memory(err);
    return NULL;
}

/* Takes over stream. */
static bool reply_stream(struct stream *stream, const char *type, struct error *err)
{
    struct request *const request = stream->request;
    struct MHD_Response *const response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_stream, stream, free_stream);

    if (response)
        return reply_with(request, MHD_HTTP_OK, type, response, err);
    free_stream(stream);
    error_out_of_memory(err);
    return false;
}

/* Makes the first chunk before the reply, so that an early failure is a refusal. */
static bool begin_listing(struct stream *stream, struct error *err)
{
    const struct listing *const listing = &stream->listing;

    stream->produce = produce_listed;
    if (listing->format == LISTING_JSON)
        fputs("{\"items\":[", stream->out);
    if (listing->format == LISTING_EXPORT)
        stream->exporter =
            export_create(stream->request->store, &listing->options, stream->out, err);
    return (listing->format != LISTING_EXPORT || stream->exporter) && fill(stream, err);
}

static void add_headers(struct request *request, const struct stream *stream)
{
    const struct listing *const listing = &stream->listing;
    int64_t failed = 0, unstable = 0;
    char text[64];

    snprintf(text, sizeof text, "%" PRId64, listing->page.next);
    if (listing->page.next && !listing->all_pages)
        reply_header(request, "Next-Cursor", text);
    if (stream->exporter)
        export_count_left_out(stream->exporter, &failed, &unstable);
    snprintf(text, sizeof text, "failed=%" PRId64 ", unstable=%" PRId64, failed, unstable);
    if (failed || unstable)
        reply_header(request, "Left-Out", text);
}

bool listing_reply(struct request *request, const struct listing *listing, struct error *err)
{
    struct stream *const stream = create_stream(request, err);

    if (!stream)
        return false;
    stream->listing = *listing;
    if (!begin_listing(stream, err)) {
        free_stream(stream);
        return false;
    }
    if (!reply_stream(stream,
                      stream->exporter                  ? export_content_type(stream->exporter)
                      : listing->format == LISTING_JSON ? TYPE_JSON
                                                        : TYPE_NDJSON,
                      err))
        return false;
    add_headers(request, stream);
    return true;
}

bool listing_follow_batch(struct request *request, const struct job_ref *batch, uint32_t total,
                          struct error *err)
{
    struct stream *const stream = create_stream(request, err);

    if (!stream)
        return false;
    stream->produce = produce_followed;
    stream->listing.format = LISTING_NDJSON;
    stream->next = id_ref(batch->submission, 0);
    stream->total = total;
    stream->finished = !total; /* a sweep may have skipped every form */
    return reply_stream(stream, TYPE_NDJSON, err);
}
