#include "daemon/fleet/parcel.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/store/text.h"
#include "proto/bulk_json.h"
#include "proto/limits.h"
#include "proto/macros.h"

enum { LARGEST_PART_BYTES = 1 << 20, ENVELOPE_SIZE = 96 };

/* last is a number, or a wildcard. */
static struct subject part_subject(const char *subject, const char *last)
{
    struct subject part;
    char hash[HASH_TEXT_SIZE];

    hex_hash(subject, strlen(subject), hash);
    snprintf(part.text, sizeof part.text, SUBJECT_PARTS "%s.%s", hash, last);
    return part;
}

static struct subject numbered_part(const char *subject, size_t index)
{
    char number[24];

    snprintf(number, sizeof number, "%zu", index);
    return part_subject(subject, number);
}

/* Half the limit, since a part is fetched as base64. */
static size_t part_bytes(struct link *link)
{
    return MIN_OF(link_max_payload(link) / 2, LARGEST_PART_BYTES);
}

bool parcel_is_large(struct link *link, size_t size)
{
    return size > part_bytes(link);
}

static bool send_in_parts(struct link *link, const char *subject, const char *text, size_t size)
{
    const size_t step = part_bytes(link);
    char hash[HASH_TEXT_SIZE], envelope[ENVELOPE_SIZE];
    size_t count = 0;
    struct error err;

    if (!step)
        return false;
    for (size_t at = 0; at < size; at += step) {
        if (!link_store(link, numbered_part(subject, count++).text, text + at,
                        MIN_OF(step, size - at), &err)) {
            LOG_FAILURE("NATS: %s", err.message);
            return false;
        }
    }
    hex_hash(text, size, hash);
    snprintf(envelope, sizeof envelope, "{\"parts\":%zu,\"hash\":\"%s\"}", count, hash);
    return link_request(link, subject, envelope);
}

bool parcel_send(struct link *link, const char *subject, const char *text, bool checked)
{
    const size_t size = strlen(text);

    if (parcel_is_large(link, size))
        return send_in_parts(link, subject, text, size);
    return checked ? link_request(link, subject, text) : link_publish(link, subject, text);
}

static json_t *parse(const char *text, size_t size, struct error *err)
{
    json_error_t fault;
    json_t *const json = bulk_json_load(text, size, JSON_REJECT_DUPLICATES, &fault);

    if (!json)
        error_set(err, ERROR_INVALID, "not JSON: %s", fault.text);
    return json;
}

static bool append_part(struct link *link, const char *subject, size_t index, FILE *out)
{
    natsMsg *const part = link_fetch(link, STREAM_PARTS, numbered_part(subject, index).text);
    const size_t size = part ? (size_t)natsMsg_GetDataLength(part) : 0;
    const bool ok = size && (size_t)ftell(out) + size <= LIMIT_FLEET_MESSAGE_BYTES &&
                    fwrite(natsMsg_GetData(part), size, 1, out) == 1;

    natsMsg_Destroy(part);
    return ok;
}

static json_t *join_parts(struct link *link, const char *subject, json_int_t count,
                          const char *wanted_hash, struct error *err)
{
    struct text_buffer buffer;
    char hash[HASH_TEXT_SIZE] = "";
    bool ok = text_buffer_open(&buffer);
    json_t *json = NULL;

    for (json_int_t i = 0; ok && i < count; i++)
        ok = append_part(link, subject, (size_t)i, buffer.out);
    char *const text = text_buffer_close(&buffer);
    if (ok && text)
        hex_hash(text, buffer.size, hash);
    if (hash[0] && !strcmp(hash, wanted_hash))
        json = parse(text, buffer.size, err);
    else
        error_set(err, ERROR_NOT_FOUND, "the server lacks parts of it");
    free(text);
    return json;
}

json_t *parcel_open(struct link *link, natsMsg *message, bool last_use, struct error *err)
{
    const char *const subject = natsMsg_GetSubject(message);
    json_t *const envelope =
        parse(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), err);
    json_int_t count = 0;
    const char *hash = NULL;

    if (!json_object_get(envelope, "parts") ||
        json_unpack(envelope, "{sI ss !}", "parts", &count, "hash", &hash) != 0)
        return envelope;
    json_t *const whole = join_parts(link, subject, count, hash, err);
    json_decref(envelope);
    if (last_use)
        parcel_discard(link, subject);
    return whole;
}

void parcel_discard(struct link *link, const char *subject)
{
    link_purge(link, STREAM_PARTS, part_subject(subject, "*").text);
}
