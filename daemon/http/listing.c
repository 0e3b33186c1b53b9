#include "daemon/http/listing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/http/reply.h"
#include "daemon/log.h"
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
    bool opened, has_items;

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

static bool end_page(struct stream *stream, struct error *err)
{
    struct listing *const listing = &stream->listing;

    if (listing->all_pages && listing->page.next) {
        stream->printed = 0;
        return store_find_results(stream->request->store, &listing->filter, listing->page.next,
                                  LIMIT_PAGE_ITEMS, &listing->page, err);
    }
    if (listing->format == LISTING_JSON && listing->page.next)
        fprintf(stream->out, "],\"next\":\"%" PRId64 "\"}\n", listing->page.next);
    else if (listing->format == LISTING_JSON)
        fputs("],\"next\":null}\n", stream->out);
    stream->finished = true;
    return true;
}

/* A job may be listed before it is on disk, or be deleted after it was listed: it is then left out.
 */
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

    if (listing->format == LISTING_JSON && !stream->opened)
        fputs("{\"items\":[", stream->out);
    stream->opened = true;
    if (stream->printed == listing->page.count)
        return end_page(stream, err);
    return print_item(stream, &listing->page.refs[stream->printed++], DETAIL_LISTED, err);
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

static bool refill(struct stream *stream, struct error *err)
{
    bool ok = true;

    rewind(stream->out);
    stream->sent = 0;
    stream->flush = false;
    request_expect_client(stream->request->connection, false);
    while (ok && !stream->finished && !stream->flush && ftell(stream->out) < CHUNK_BYTES)
        ok = stream->produce(stream, err);
    request_expect_client(stream->request->connection, true);
    return ok && ((fflush(stream->out) == 0 && !ferror(stream->out)) || error_out_of_memory(err));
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

    if (stream->out)
        fclose(stream->out);
    free(stream->text);
    free(stream);
}

/* Takes over stream. */
static bool reply_stream(struct request *request, struct stream *stream, const char *type,
                         struct error *err)
{
    struct MHD_Response *response = NULL;

    stream->request = request;
    stream->out = open_memstream(&stream->text, &stream->size);
    if (stream->out)
        response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_stream,
                                                     stream, free_stream);
    if (!response)
        free_stream(stream);
    return reply_with(request, MHD_HTTP_OK, type, response, err);
}

bool listing_reply(struct request *request, const struct listing *listing, struct error *err)
{
    struct stream *const stream = calloc(1, sizeof *stream);
    char cursor[24];

    if (!stream)
        return error_out_of_memory(err);
    stream->produce = produce_listed;
    stream->listing = *listing;
    if (!reply_stream(request, stream, listing->format == LISTING_JSON ? TYPE_JSON : TYPE_NDJSON,
                      err))
        return false;
    snprintf(cursor, sizeof cursor, "%" PRId64, listing->page.next);
    if (listing->page.next && !listing->all_pages)
        reply_header(request, "Next-Cursor", cursor);
    return true;
}

bool listing_follow_batch(struct request *request, const struct job_ref *batch, uint32_t total,
                          struct error *err)
{
    struct stream *const stream = calloc(1, sizeof *stream);

    if (!stream)
        return error_out_of_memory(err);
    stream->produce = produce_followed;
    stream->listing.format = LISTING_NDJSON;
    stream->next = id_ref(batch->submission, 0);
    stream->total = total;
    return reply_stream(request, stream, TYPE_NDJSON, err);
}
