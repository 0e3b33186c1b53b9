/* proto/openapi.json against the daemon's tables and its real replies. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "daemon/http/routes.h"
#include "tests/support/api.h"
#include "tests/support/objects.h"
#include "tests/support/suite.h"
#include "tests/support/yaml_results.h"

#define API_PATH "proto/openapi.json"

static struct daemon server;
static json_t *api, *replies;

static void start(void)
{
    api = json_load_file(API_PATH, JSON_REJECT_DUPLICATES, NULL);
    ck_assert_ptr_nonnull(api);
    replies = json_array();
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
    json_decref(replies);
    json_decref(api);
}

static void compare_parameters(const struct route *route, const json_t *operation)
{
    size_t index = 0, documented = 0, served = 0;
    const json_t *parameter = NULL;

    json_array_foreach (json_at(operation, "parameters"), index, parameter) {
        if (json_at(parameter, "$ref"))
            parameter = json_object_get(json_at(api, "components.parameters"),
                                        strrchr(json_text_at(parameter, "$ref"), '/') + 1);
        if (strcmp(json_text_at(parameter, "in"), "query") != 0)
            continue;
        ck_assert_msg(route_has_parameter(route, json_text_at(parameter, "name")), "%s lacks %s",
                      route->path, json_text_at(parameter, "name"));
        documented++;
    }
    while (route->parameters && route->parameters[served])
        served++;
    ck_assert_uint_eq(documented, served);
}

START_TEST(the_routes_are_the_documented_ones)
{
    size_t documented = 0;
    const char *path = NULL;
    const json_t *methods = NULL;

    for (const struct route *route = routes; route < routes + route_count; route++) {
        char method[8] = "";
        for (size_t i = 0; route->method[i]; i++)
            method[i] = (char)tolower(route->method[i]);
        const json_t *const operation =
            json_object_get(json_object_get(json_at(api, "paths"), route->path), method);
        ck_assert_msg(operation, "%s %s is not documented", route->method, route->path);
        compare_parameters(route, operation);
        ck_assert_int_eq(route->public, json_at(operation, "security") != NULL);
        for (const char *const *type = route->upload_types; *type; type++)
            ck_assert(json_object_get(json_at(operation, "requestBody.content"), *type));
    }
    json_object_foreach (json_at(api, "paths"), path, methods)
        documented += json_object_size(methods);
    ck_assert_uint_eq(documented, route_count);
}
END_TEST

START_TEST(the_job_fields_are_the_documented_ones)
{
    const json_t *const documented = json_at(api, "components.schemas.JobRequest.properties");

    ck_assert_uint_eq(json_object_size(documented), job_field_count);
    for (const struct job_field *field = job_fields; field < job_fields + job_field_count;
         field++) {
        const json_t *const schema = json_object_get(documented, field->name);
        size_t count = 0;

        ck_assert_msg(schema, "%s is not documented", field->name);
        if (field->kind == FIELD_INTEGER) {
            ck_assert_double_eq(json_number_at(schema, "minimum"), field->min);
            ck_assert_double_eq(json_number_at(schema, "maximum"), field->max);
        }
        for (; field->choices && field->choices[count]; count++)
            ck_assert_pstr_eq(json_string_value(json_array_get(json_at(schema, "enum"), count)),
                              field->choices[count]);
        ck_assert_uint_eq(json_array_size(json_at(schema, "enum")), count);
    }
}
END_TEST

/* Makes a request, and keeps the reply for the validator. */
static void record(long status, const char *method, const char *path_format, const char *id,
                   const char *body)
{
    char path[256], allowed[32];
    struct request matched = {0};

    snprintf(path, sizeof path, path_format, id);
    const struct http_reply *const reply = http_send(
        server.http, &(struct http_request){.method = method, .path = path, .body = body});
    const char *const type = http_header(reply, "content-type");
    json_t *const bodies =
        strstr(type, "ndjson") ? http_reply_lines(reply) : json_pack("[O]", reply->json);
    size_t index = 0;
    json_t *value = NULL;

    ck_assert_msg(reply->status == status, "%s %s: %ld %s", method, path, reply->status,
                  reply->body);
    ck_assert_uint_gt(json_array_size(bodies), 0);
    path[strcspn(path, "?")] = '\0';
    json_array_foreach (bodies, index, value)
        json_array_append_new(replies,
                              json_pack("{ss ss si ss sO}", "method", method, "route",
                                        routes_match(&matched, method, path, allowed)->path,
                                        "status", (int)status, "type", type, "body", value));
    json_decref(bodies);
}

static int validate(const char *redirection)
{
    char *const text = json_dumps(replies, 0);
    char path[DAEMON_PATH_SIZE], command[512];

    daemon_write_file(&server, "replies.json", text, path);
    free(text);
    snprintf(command, sizeof command,
             "/usr/bin/python3 tests/support/check_replies.py " API_PATH " %s %s", path,
             redirection);
    const int status = system(command);
    return WEXITSTATUS(status);
}

static void record_object_replies(void)
{
    const struct object object = objects_compile(&server, "gcc -O2", "linking.c");
    json_t *const job = objects_job(&object, "library_calls", "buffer:1024:fill=010200 int:1024");
    char *const text = json_dumps(job, 0);

    record(200, "POST", "/v1/jobs?wait=50", NULL, text);
    record(200, "POST", "/v1/inspect", NULL, text);
    record(200, "POST", "/v1/inspect", NULL, "{\"hex\": \"eb7f\"}");
    record(422, "POST", "/v1/inspect", NULL, "{\"object\": \"AAAA\"}");
    free(text);
    json_decref(job);
}

static const json_t *last_body(void)
{
    return json_object_get(json_array_get(replies, json_array_size(replies) - 1), "body");
}

static void record_history(void)
{
    record(200, "POST", "/v1/batches?wait=50", NULL,
           "{\"defaults\": {\"name\": \"n\", \"labels\": {\"commit\": \"a\"}}, \"jobs\": ["
           "{\"hex\": \"90\"}, {\"hex\": \"480fafc0\", \"labels\": {\"commit\": \"b\"}},"
           "{\"hex\": \"cc\", \"name\": \"gone\"}]}");
    record(200, "GET", "/v1/series?name=n&by=commit", NULL, NULL);
    record(200, "POST", "/v1/jobs/%s/replay?wait=50",
           json_text_at(last_body(), "items.0.points.0.job"), NULL);
    record(422, "GET", "/v1/compare?base=a&head=b&gate=true", NULL, NULL);
    record(200, "GET", "/v1/compare?base=c&head=d", NULL, NULL);
    record(200, "POST", "/v1/comparisons?wait=50", NULL, "{\"base\": \"a\", \"head\": \"b\"}");
    record(200, "GET", "/v1/comparisons/%s", json_text_at(last_body(), "id"), NULL);
    record(200, "DELETE", "/v1/comparisons/%s", json_text_at(last_body(), "id"), NULL);
}

static void record_table(void)
{
    const struct id sweep = api_submit(server.http, "/v1/sweeps",
                                       "{\"mnemonics\": [\"pmovmskb\", \"bswap\", \"aaa\"]}");
    char path[256];

    http_get(server.http, "/v1/sweeps/%s?wait=50", sweep.text);
    record(422, "POST", "/v1/jobs?wait=50", NULL, "{\"instruction\": \"hlt\"}");
    record(200, "POST", "/v1/jobs?wait=50", NULL,
           "{\"mode\": \"decode\", \"forms\": {\"mnemonics\": [\"bswap\"]}}");
    record(200, "GET", "/v1/instructions?skipped=true&mnemonic=hlt,aaa,pmovmskb", NULL, NULL);
    record(200, "GET", "/v1/sweeps/%s/analysis?min_points=1", sweep.text, NULL);
    snprintf(path, sizeof path, "/v1/instructions/diff?all=true&base=%s&head=%%s", sweep.text);
    record(200, "GET", path, sweep.text, NULL);
}

START_TEST(real_replies_fit_the_document)
{
    record(200, "POST", "/v1/jobs?wait=50", NULL,
           "{\"asm\": \"add rax, [rbx]\", \"counters\": [\"instructions\", \"page-faults\"], "
           "\"raw_samples\": true, \"harness\": true, \"labels\": {\"a\": \"b\"}}");
    record(200, "POST", "/v1/jobs?wait=50", NULL, "{\"asm\": \".fill 9000, 1, 0x90\"}");
    record(200, "POST", "/v1/jobs?wait=50", NULL,
           "{\"asm\": \"jz 1f; addps xmm0, xmm1; 1: nop\", \"mode\": \"count\"}");
    record(422, "POST", "/v1/jobs?wait=50", NULL, "{\"asm\": \"mov rax, rbz\"}");
    record(422, "POST", "/v1/jobs?wait=50", NULL, "{\"asm\": \"mov rax, [0]\"}");
    record_object_replies();
    record(200, "GET", "/v1/hosts", NULL, NULL);
    record(200, "POST", "/v1/jobs?wait=50", NULL, "{\"hex\": \"90\", \"on\": {\"each\": \"cpu\"}}");
    record(400, "POST", "/v1/jobs", NULL, "{\"unroll\": 0}");
    record(200, "POST", "/v1/batches?wait=50", NULL, "{\"jobs\": [{\"hex\": \"90\"}]}");
    record(422, "POST", "/v1/batches?wait=50&gate=1", NULL, "{\"jobs\": [{\"hex\": \"cc\"}]}");
    record(200, "POST", "/v1/jobs?wait=50", NULL, "{\"instruction\": \"div m64\"}");
    record(200, "POST", "/v1/jobs?wait=50", NULL, "{\"instruction\": \"mov m64, imm32\"}");
    record(200, "POST", "/v1/sweeps?wait=50", NULL,
           "{\"mnemonics\": [\"bswap\", \"hlt\", \"aaa\"]}");
    record(400, "POST", "/v1/batches", NULL, "{\n[");

    record_table();

    const struct id job = api_occupy_worker(server.http);
    const struct id batch =
        api_submit(server.http, "/v1/batches", "{\"jobs\": [{\"asm\": \"nop\"}]}");
    record(202, "POST", "/v1/jobs", NULL, "{\"asm\": \"nop\"}");
    record(200, "GET", "/v1/jobs", NULL, NULL);
    record(504, "GET", "/v1/jobs/%s?gate=true", job.text, NULL);
    record(200, "GET", "/v1/batches/%s", batch.text, NULL);
    record(200, "DELETE", "/v1/batches/%s", batch.text, NULL);
    record(200, "DELETE", "/v1/jobs/%s", job.text, NULL);
    record(200, "GET", "/v1/batches/%s/results", batch.text, NULL);
    record(404, "GET", "/v1/jobs/%s", "none", NULL);
    record(200, "GET", "/v1/results?limit=2", NULL, NULL);
    record(200, "GET", "/v1/results?format=ndjson", NULL, NULL);
    record(200, "DELETE", "/v1/results/%s", job.text, NULL);
    record(200, "DELETE", "/v1/results?dry_run=true", NULL, NULL);
    record(409, "DELETE", "/v1/results", NULL, NULL);
    record(200, "POST", "/v1/imports", NULL, YAML_RESULT("NEG64r RAX RAX", "1"));
    record(422, "POST", "/v1/imports", NULL, "[");
    for (const char *const *format = ARGS("json", "gbench", "bmf", "bmf1", "github-action");
         *format; format++)
        record(200, "GET", "/v1/results?format=%s", *format, NULL);
    record(200, "GET", "/v1/host", NULL, NULL);
    record(200, "POST", "/v1/host/checks", NULL, NULL);
    record(200, "GET", "/v1/events", NULL, NULL);
    record(200, "GET", "/healthz", NULL, NULL);
    record_history();
    ck_assert(json_equal(http_get(server.http, "/openapi.json")->json, api));
    ck_assert_int_eq(validate(""), 0);

    json_object_del(json_at(replies, "0.body.result.validation"), "page-faults");
    ck_assert_int_eq(validate("| grep -q \"'page-faults' is a required\""), 0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("openapi", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, the_routes_are_the_documented_ones);
    tcase_add_test(tests, the_job_fields_are_the_documented_ones);
    tcase_add_test(tests, real_replies_fit_the_document);
    return suite;
}
