#include "tests/support/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdarg.h>
#include <string.h>

#include "proto/bulk_json.h"
#include "tests/support/require.h"

struct http {
    CURL *curl;
    char *base_url;
    struct http_reply reply;
};

struct http *http_connect(const char *url)
{
    struct http *const http = calloc(1, sizeof *http);
    const bool is_unix = strncmp(url, "unix:", strlen("unix:")) == 0;

    REQUIRE(http, "out of memory");
    http->curl = curl_easy_init();
    http->base_url = strdup(is_unix ? "http://localhost" : url);
    if (is_unix)
        curl_easy_setopt(http->curl, CURLOPT_UNIX_SOCKET_PATH, url + strlen("unix:"));
    curl_easy_setopt(http->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(http->curl, CURLOPT_NOSIGNAL, 1L);
    return http;
}

void http_use_token(struct http *http, const char *token)
{
    curl_easy_setopt(http->curl, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_NONE);
    curl_easy_setopt(http->curl, CURLOPT_XOAUTH2_BEARER, token);
}

static void reply_free(struct http_reply *reply)
{
    free(reply->body);
    json_decref(reply->json);
    json_decref(reply->headers);
}

void http_close(struct http *http)
{
    reply_free(&http->reply);
    curl_easy_cleanup(http->curl);
    free(http->base_url);
    free(http);
}

static json_t *received_headers(CURL *curl)
{
    json_t *const headers = json_object();

    for (struct curl_header *header = NULL;
         (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header));) {
        char name[64] = "";
        for (size_t i = 0; header->name[i] && i < sizeof name - 1; i++)
            name[i] = (char)tolower(header->name[i]);
        json_object_set_new(headers, name, json_string(header->value));
    }
    return headers;
}

static CURLcode exchange(struct http *http, const struct http_request *request)
{
    CURL *const curl = http->curl;
    struct http_reply reply = {0};
    struct curl_slist *headers = NULL;
    FILE *const body = open_memstream(&reply.body, &reply.body_size);
    char *url = NULL;

    REQUIRE(body && asprintf(&url, "%s%s", http->base_url, request->path) > 0, "out of memory");
    for (const char *const *line = request->headers; line && *line; line++)
        headers = curl_slist_append(headers, *line);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    if (request->body) {
        const size_t size = request->body_size ? request->body_size : strlen(request->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    const CURLcode code = curl_easy_perform(curl);
    fclose(body);
    curl_slist_free_all(headers);
    free(url);

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
    reply.json = bulk_json_load(reply.body, reply.body_size, JSON_REJECT_DUPLICATES, NULL);
    reply.headers = received_headers(curl);
    reply_free(&http->reply); /* only now: the request may point into it */
    http->reply = reply;
    return code;
}

const struct http_reply *http_try(struct http *http, const struct http_request *request)
{
    return exchange(http, request) == CURLE_OK ? &http->reply : NULL;
}

const struct http_reply *http_send(struct http *http, const struct http_request *request)
{
    const CURLcode code = exchange(http, request);

    REQUIRE(code == CURLE_OK, "%s%s: %s", http->base_url, request->path, curl_easy_strerror(code));
    return &http->reply;
}

const struct http_reply *http_post(struct http *http, const char *path, const char *body)
{
    return http_send(http, &(struct http_request){.path = path, .body = body});
}

__attribute__((format(printf, 3, 0))) static const struct http_reply *
send_formatted(struct http *http, const char *method, const char *path_format, va_list args)
{
    char *path = NULL;

    REQUIRE(vasprintf(&path, path_format, args) >= 0, "out of memory");
    http_send(http, &(struct http_request){.method = method, .path = path});
    free(path);
    return &http->reply;
}

const struct http_reply *http_get(struct http *http, const char *path_format, ...)
{
    va_list args;

    va_start(args, path_format);
    const struct http_reply *const reply = send_formatted(http, "GET", path_format, args);
    va_end(args);
    return reply;
}

const struct http_reply *http_delete(struct http *http, const char *path_format, ...)
{
    va_list args;

    va_start(args, path_format);
    const struct http_reply *const reply = send_formatted(http, "DELETE", path_format, args);
    va_end(args);
    return reply;
}

const char *http_header(const struct http_reply *reply, const char *lower_case_name)
{
    const char *const value = json_string_value(json_object_get(reply->headers, lower_case_name));

    return value ? value : "";
}

json_t *http_run_job(struct http *http, const char *job_text)
{
    const struct http_reply *const reply = http_post(http, "/v1/jobs?wait=50", job_text);

    REQUIRE(reply->json && (reply->status == 200 || reply->status == 422), "%.200s: %ld %s",
            job_text, reply->status, reply->body);
    return json_incref(reply->json);
}

json_t *http_run_job_json(struct http *http, json_t *job)
{
    char *const text = bulk_json_dump(job, JSON_COMPACT);

    REQUIRE(text, "the job is not JSON");
    json_t *const ended = http_run_job(http, text);
    free(text);
    json_decref(job);
    return ended;
}

json_t *http_reply_lines(const struct http_reply *reply)
{
    json_t *const values = json_array();

    for (const char *line = reply->body, *end = NULL; *line; line = end + 1) {
        end = strchr(line, '\n');
        REQUIRE(end, "the last line is cut short: %s", line);
        json_t *const value = json_loadb(line, (size_t)(end - line), JSON_REJECT_DUPLICATES, NULL);
        REQUIRE(value, "not JSON: %.*s", (int)(end - line), line);
        json_array_append_new(values, value);
    }
    return values;
}

json_t *http_run_batch(struct http *http, const char *batch_text)
{
    const struct http_reply *reply = http_post(http, "/v1/batches", batch_text);

    REQUIRE(reply->status == 202, "the batch was refused: %s", reply->body);
    reply = http_get(http, "/v1/batches/%s/results", json_text_at(reply->json, "id"));
    REQUIRE(reply->status == 200, "no results: %s", reply->body);
    return http_reply_lines(reply);
}

json_t *json_at(const json_t *json, const char *path)
{
    for (;;) {
        const size_t length = strcspn(path, ".");
        json_t *const member = json_is_array(json) ? json_array_get(json, strtoul(path, NULL, 10))
                                                   : json_object_getn(json, path, length);
        if (!member || !path[length])
            return member;
        json = member;
        path += length + 1;
    }
}

const char *json_text_at(const json_t *json, const char *path)
{
    const char *const text = json_string_value(json_at(json, path));

    REQUIRE(text, "no text at %s in %s", path, json_dumps(json, 0));
    return text;
}

double json_number_at(const json_t *json, const char *path)
{
    const json_t *const number = json_at(json, path);

    REQUIRE(json_is_number(number), "no number at %s in %s", path, json_dumps(json, 0));
    return json_number_value(number);
}
