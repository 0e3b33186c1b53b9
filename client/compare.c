#include <stdlib.h>

#include "client/command.h"
#include "client/comparison_view.h"
#include "client/interrupt.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"

static const struct option_spec options[] = {
    {"base", "VALUE", "the label's value before the change", "base", false},
    {"head", "VALUE", "its value after the change", "head", false},
    {"label", "KEY", "the label that tells them apart (commit)", "label", false},
    {"threshold", "[NAME=]X", "a change up to X is none: 0.02, or 2% (the default)", "threshold",
     true},
    {"absolute", "[NAME=]X", "nor is a difference of up to X cycles", "absolute", true},
    {"must-match", "OUTPUTS", "fail if these change: rax,xmm0,st0,buffers", "must_match", false},
    {"name", "NAME", "only this benchmark", "name", false},
    {"where", "KEY=VALUE", "only jobs with this further label", "label", true},
    {"mode", "MODE", "only jobs of this mode", "mode", false},
    {"host", "HOST", "only jobs measured on this host", "host", false},
    {"since", "TIME", "only jobs from this time on", "since", false},
    {"until", "TIME", "only jobs from before this time", "until", false},
    {"stored", .help = "judge the stored values, and measure nothing"},
    {"no-wait", .help = "print the comparison's id and leave it to run"},
    {0},
};

/* "threshold.NAME" for NAME=X. A name may hold '=' too, and X never does. */
static enum status add_option(json_t *query, const struct given_option *option)
{
    const bool is_label = option->spec->repeats && !strcmp(option->spec->field, "label");
    const char *const equals = option->spec->repeats ? strrchr(option->value, '=') : NULL;
    const char *value = equals ? equals + 1 : option->value;
    char *key = NULL;
    enum status status = STATUS_OK;

    if (is_label)
        status = options_pair(option, &key, &value);
    else if (asprintf(&key, "%s%s%.*s", option->spec->field, equals ? "." : "",
                      equals ? (int)(equals - option->value) : 0, option->value) < 0)
        abort();
    if (status == STATUS_OK)
        status = options_set_once(query, key, value);
    free(key);
    return status;
}

static json_t *child_of(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

/* The body that says what the query does. */
static json_t *body_of(json_t *query)
{
    json_t *const body = json_object();
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach (query, key, value) {
        const char *const dot = strchr(key, '.');

        if (!dot)
            json_object_set(body, key, value);
        else if (!strncmp(key, "label.", strlen("label.")))
            json_object_set(child_of(body, "labels"), dot + 1, value);
        else
            json_object_setn(child_of(child_of(body, "benchmarks"), dot + 1), key,
                             (size_t)(dot - key), value);
    }
    return body;
}

static enum status measure(const struct arguments *arguments, struct api *api, json_t *query)
{
    const bool waits = !options_value(arguments, "no-wait");
    json_t *const body = body_of(query);

    if (waits)
        interrupt_catch();
    enum status status =
        api_send(api, &(struct api_request){.path = WORK_COMPARISONS, .body = body});
    json_decref(body);
    if (status == STATUS_OK && !waits)
        return work_print_id(api, arguments->json);
    if (status == STATUS_OK)
        status = work_follow(api, WORK_COMPARISONS);
    return status == STATUS_OK ? comparison_view_show(arguments, api) : status;
}

static enum status check_options(const struct arguments *arguments)
{
    const char *const label = options_value(arguments, "label");

    if (!options_value(arguments, "base") || !options_value(arguments, "head"))
        return terminal_fail(STATUS_REFUSED, "give --base and --head, such as two commits");
    if (label && strchr(label, '='))
        return terminal_fail(STATUS_REFUSED, "--label takes a key here; --where takes KEY=VALUE");
    if (arguments->json + !!options_value(arguments, "markdown") +
            !!options_value(arguments, "junit") >
        1)
        return terminal_fail(STATUS_REFUSED, "--json, --markdown and --junit exclude each other");
    if (options_value(arguments, "stored") && options_value(arguments, "no-wait"))
        return terminal_fail(STATUS_REFUSED, "--stored and --no-wait exclude each other");
    return STATUS_OK;
}

static enum status compare(const struct arguments *arguments, struct api *api)
{
    json_t *const query = json_object();
    enum status status = check_options(arguments);

    for (size_t i = 0; i < arguments->option_count && status == STATUS_OK; i++)
        if (arguments->options[i].spec->field)
            status = add_option(query, &arguments->options[i]);
    if (status == STATUS_OK && options_value(arguments, "stored")) {
        status = api_send(api, &(struct api_request){.path = "/v1/compare", .query = query});
        if (status == STATUS_OK)
            status = comparison_view_show(arguments, api);
    } else if (status == STATUS_OK) {
        status = measure(arguments, api, query);
    }
    json_decref(query);
    return status;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "compare two commits' benchmarks, and fail on a regression",
    .details =
        "The jobs of both sides must have ended. Both are measured again, in turns on one core.\n"
        "The exit status is 1 if one is slower, failed, is missing or cannot be compared, or\n"
        "if nothing was compared. Ctrl-C cancels.\n\n"
        "  snipbench compare --base 4f2a --head 9c1e\n"
        "  snipbench compare --base 4f2a --head 9c1e --threshold sort=5% --markdown",
    .tables = OPTION_TABLES(options, comparison_view_options),
    .run = compare,
};
