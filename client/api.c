#include "client/api.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/interrupt.h"
#include "client/member.h"
#include "client/terminal.h"
#include "proto/bulk_json.h"

enum { CONNECT_SECONDS = 10, ANSWER_SECONDS = 120 };

struct api {
    const char *name;        /* the URL as the user gave it */
    const char *socket_path; /* or NULL */
    const char *cacert;      /* or NULL */
    CURLU *base;
    bool local, json;
    CURL *curl;
    struct curl_slist *headers;
    char failure[CURL_ERROR_SIZE];

    const struct api_request *request;
    char *received; /* the reply, or of a stream its unfinished line */
    size_t size, capacity;
    json_t *reply;
};

static char *url_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;

    curl_url_get(url, part, &text, 0);
    return text;
}

static bool read_url(struct api *api)
{
    if (strncmp(api->name, "unix:", strlen("unix:")) == 0)
        api->socket_path = api->name + strlen("unix:");
    if (curl_url_set(api->base, CURLUPART_URL, api->socket_path ? "localhost" : api->name,
                     CURLU_GUESS_SCHEME) != CURLUE_OK)
        return false;

    char *const scheme = url_part(api->base, CURLUPART_SCHEME);
    char *const host = url_part(api->base, CURLUPART_HOST);
    const bool ok = scheme && host && strncmp(scheme, "http", strlen("http")) == 0;

    api->local = ok && (strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
                        (strncmp(host, "127.", 4) == 0 && !host[strspn(host, "0123456789.")]));
    curl_free(scheme);
    curl_free(host);
    return ok && (!api->socket_path || *api->socket_path);
}

static void add_header(struct api *api, const char *start, const char *value, size_t length)
{
    char *header;

    if (asprintf(&header, "%s %.*s", start, (int)length, value) < 0)
        abort();
    api->headers = curl_slist_append(api->headers, header);
    free(header);
}

/* Space around the token is dropped, since it is often read from a file. */
static bool add_token(struct api *api, const char *token)
{
    static const char space[] = " \t\r\n";

    token += strspn(token, space);
    const size_t length = strcspn(token, space);
    if (token[length + strspn(token + length, space)])
        return false;
    if (length)
        add_header(api, "Authorization: Bearer", token, length);
    return true;
}

/* libcurl would drop a blank key, and send a line break as it is. */
static bool add_key(struct api *api, const char *key)
{
    for (const char *at = key; *at; at++)
        if (*at < ' ' || *at > '~')
            return false;
    add_header(api, "Idempotency-Key:", key, strlen(key));
    return key[strspn(key, " ")] != '\0';
}

static const char *setting(const char *given, const char *variable, const char *otherwise)
{
    const char *const from_environment = getenv(variable);

    return given ? given : from_environment && *from_environment ? from_environment : otherwise;
}

struct api *api_create(const struct api_settings *settings)
{
    const char *const url = setting(settings->url, "SNIPBENCH_URL", API_DEFAULT_URL);
    const char *const token = getenv("SNIPBENCH_TOKEN");
    struct api *const api = malloc(sizeof *api);

    if (!api)
        abort();
    *api = (struct api){.name = url,
                        .cacert = setting(settings->cacert, "SNIPBENCH_CACERT", NULL),
                        .json = settings->json,
                        .base = curl_url(),
                        .curl = curl_easy_init(),
                        .headers = curl_slist_append(NULL, "Content-Type: application/json")};
    if (!read_url(api))
        terminal_note("\"%s\" is no daemon's address; give http://HOST:PORT or unix:PATH", url);
    else if (token && !add_token(api, token))
        terminal_note("SNIPBENCH_TOKEN holds several words or lines; give one token");
    else if (settings->idempotency_key && !add_key(api, settings->idempotency_key))
        terminal_note("--idempotency-key takes one line of ASCII text, such as a build's id");
    else
        return api;
    api_destroy(api);
    return NULL;
}

void api_destroy(struct api *api)
{
    curl_easy_cleanup(api->curl);
    curl_url_cleanup(api->base);
    curl_slist_free_all(api->headers);
    json_decref(api->reply);
    free(api->received);
    free(api);
}

static void add_parameter(CURLU *url, const char *key, const char *value)
{
    char *const escaped_key = curl_easy_escape(NULL, key, 0);
    char *const escaped_value = curl_easy_escape(NULL, value, 0);
    char *pair;

    if (!escaped_key || !escaped_value || asprintf(&pair, "%s=%s", escaped_key, escaped_value) < 0)
        abort();
    curl_url_set(url, CURLUPART_QUERY, pair, CURLU_APPENDQUERY);
    free(pair);
    curl_free(escaped_key);
    curl_free(escaped_value);
}

/* The base may have a path of its own, as behind a reverse proxy. */
static CURLU *request_url(const struct api *api, const struct api_request *request)
{
    CURLU *const url = curl_url_dup(api->base);
    char *const prefix = url_part(url, CURLUPART_PATH);
    char *const id = curl_easy_escape(NULL, request->id ? request->id : "", 0);
    const char *key;
    const json_t *value;
    char *path;

    if (!prefix || !id ||
        asprintf(&path, "%.*s%s%s%s%s", (int)strlen(prefix) - (prefix[strlen(prefix) - 1] == '/'),
                 prefix, request->path, request->id ? "/" : "", id,
                 request->suffix ? request->suffix : "") < 0)
        abort();
    curl_url_set(url, CURLUPART_PATH, path, 0);
    json_object_foreach (request->query, key, value)
        add_parameter(url, key, json_string_value(value));
    if (request->wait_seconds) {
        char seconds[16];
        snprintf(seconds, sizeof seconds, "%u", request->wait_seconds);
        add_parameter(url, "wait", seconds);
    }
    free(path);
    curl_free(id);
    curl_free(prefix);
    return url;
}

static long http_status(const struct api *api)
{
    long status = 0;

    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool streams(const struct api_request *request)
{
    return request->read_line || request->to_output;
}

static void hand_over_lines(struct api *api)
{
    const char *line = api->received;
    const char *const end = line + api->size;

    for (const char *line_end; (line_end = memchr(line, '\n', (size_t)(end - line)));
         line = line_end + 1)
        if (api->request->to_output)
            terminal_line("%.*s",
                          (int)(line_end - line - (line_end > line && line_end[-1] == '\r')), line);
        else if (line_end > line)
            api->request->read_line(api->request->context, line, (size_t)(line_end - line));
    api->size = (size_t)(end - line);
    memmove(api->received, line, api->size);
    fflush(stdout);
}

static size_t receive(const char *data, size_t unit, size_t count, void *context)
{
    struct api *const api = context;
    const size_t size = unit * count;

    if (api->request->file && http_status(api) == 200)
        return fwrite(data, 1, size, api->request->file);
    /* A file gets the very bytes; a terminal gets them with control characters escaped. */
    if (api->request->to_output && http_status(api) == 200 && !isatty(STDOUT_FILENO))
        return fwrite(data, 1, size, stdout);
    if (api->size + size >= api->capacity) {
        api->capacity = 2 * (api->size + size) + 1;
        char *const grown = realloc(api->received, api->capacity);
        if (!grown)
            abort();
        api->received = grown;
    }
    memcpy(api->received + api->size, data, size);
    api->size += size;
    if (streams(api->request) && http_status(api) == 200 && memchr(data, '\n', size))
        hand_over_lines(api);
    return size;
}

static int stop_if_interrupted(void *context, curl_off_t to_receive, curl_off_t received,
                               curl_off_t to_send, curl_off_t sent)
{
    (void)context, (void)to_receive, (void)received, (void)to_send, (void)sent;
    return interrupt_arrived();
}

static CURLcode transfer(struct api *api, const struct api_request *request)
{
    CURL *const curl = api->curl;
    CURLU *const url = request_url(api, request);
    char *const body = request->body ? bulk_json_dump(request->body, JSON_COMPACT) : NULL;

    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_CURLU, url);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, api->socket_path);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, api->local ? "*" : NULL);
    if (api->cacert)
        curl_easy_setopt(curl, CURLOPT_CAINFO, api->cacert);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "snipbench/" SNIPBENCH_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, api->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, api);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (body || request->text)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body ? body : request->text);
    if (!streams(request)) { /* a stream is silent for as long as a job runs */
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                         (long)ANSWER_SECONDS + request->wait_seconds + request->patience_seconds);
    }
    if (!body && !request->method) { /* a POST must end, to give the id of what to cancel */
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_if_interrupted);
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    }
    const CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_CURLU, NULL);
    curl_url_cleanup(url);
    free(body);
    return code;
}

static const char *cure_for(const struct api *api, CURLcode code)
{
    const bool may_need_tls = !api->socket_path && !http_status(api) &&
                              strncasecmp(api->name, "https:", strlen("https:")) != 0;

    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return "; give --cacert the daemon's certificate, and call it by a name that is in it";
    if (may_need_tls && (code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR))
        return "; if the daemon has TLS, start its address with https://";
    return "";
}

static enum status explain_failure(const struct api *api, const struct api_request *request,
                                   CURLcode code)
{
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return STATUS_INTERRUPTED;
    if (code == CURLE_WRITE_ERROR && ferror(request->file ? request->file : stdout))
        return STATUS_REFUSED;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST) {
        long error = 0;
        curl_easy_getinfo(api->curl, CURLINFO_OS_ERRNO, &error);
        return terminal_fail(STATUS_UNAVAILABLE,
                             "no daemon answers at %s (%s); start snipbenchd, or give its address "
                             "with --url or SNIPBENCH_URL",
                             api->name, error ? strerror((int)error) : curl_easy_strerror(code));
    }
    return terminal_fail(STATUS_UNAVAILABLE, "the connection to %s failed: %s%s", api->name,
                         api->failure[0] ? api->failure : curl_easy_strerror(code),
                         cure_for(api, code));
}

static enum status explain_refusal(const struct api *api, long status)
{
    const char *const detail = member_text(api->reply, "detail");

    if (!*detail)
        return terminal_fail(STATUS_UNAVAILABLE,
                             "%s answered with status %ld, and not as snipbenchd does; check --url "
                             "or SNIPBENCH_URL",
                             api->name, status);
    if (api->json)
        api_print_reply(api);
    return terminal_fail(
        status == 429 || (status >= 500 && status != 501) ? STATUS_UNAVAILABLE : STATUS_REFUSED,
        "%s%s", detail, status == 401 ? " (this client sends SNIPBENCH_TOKEN)" : "");
}

enum status api_send(struct api *api, const struct api_request *request)
{
    /* libcurl would drop "." or ".." from the path, which would then name something else. */
    if (request->id && !request->id[strspn(request->id, ".")])
        return terminal_fail(STATUS_REFUSED, "\"%s\" is no id; `snipbench results` lists jobs",
                             request->id);
    json_decref(api->reply);
    api->reply = NULL;
    api->size = 0;
    api->request = request;
    const CURLcode code = transfer(api, request);
    api->request = NULL;
    if (code != CURLE_OK)
        return explain_failure(api, request, code);

    const long status = http_status(api);
    if ((status == 404 && request->may_be_missing) || (status == 200 && streams(request)))
        return STATUS_OK;
    api->reply = api->size ? bulk_json_load(api->received, api->size, 0, NULL) : NULL;
    if (json_is_object(api->reply) &&
        (status / 100 == 2 || (status == 422 && !json_object_get(api->reply, "detail"))))
        return STATUS_OK;
    return explain_refusal(api, status);
}

enum status api_show(struct api *api, const struct api_request *request,
                     void (*print)(json_t *reply))
{
    const enum status status = api_send(api, request);

    if (status == STATUS_OK && api->json)
        api_print_reply(api);
    else if (status == STATUS_OK)
        print(api->reply);
    return status;
}

json_t *api_reply(const struct api *api)
{
    return api->reply;
}

const char *api_header(const struct api *api, const char *name)
{
    struct curl_header *header = NULL;

    return curl_easy_header(api->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

void api_print_reply(const struct api *api)
{
    terminal_block("", api->received, api->size);
}
