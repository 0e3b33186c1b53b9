#include "client/options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "client/api.h"
#include "client/terminal.h"
#include "proto/spelling.h"

enum { MAX_OPTIONS = 64, FIRST_OPTION_CODE = 256, HELP_COLUMN = 30 };

static const struct option_spec common_options[] = {
    {"help", .help = "show this help"},
    {"url", "URL", .help = "the daemon, or unix:PATH (SNIPBENCH_URL; " API_DEFAULT_URL ")"},
    {"cacert", "FILE", .help = "for https, trust this certificate (SNIPBENCH_CACERT)"},
    {"idempotency-key", "KEY", .help = "submit only once, however often this is run with KEY"},
    {"json", .help = "print the API's own JSON"},
    {0},
};

struct option_list {
    const struct option_spec *specs[MAX_OPTIONS];
    struct option for_getopt[MAX_OPTIONS + 1];
    int count;
};

static void add_table(struct option_list *list, const struct option_spec *spec)
{
    for (; spec->name && list->count < MAX_OPTIONS; spec++, list->count++) {
        list->specs[list->count] = spec;
        list->for_getopt[list->count] =
            (struct option){spec->name, spec->value ? required_argument : no_argument, NULL,
                            FIRST_OPTION_CODE + list->count};
    }
}

static struct option_list list_options(const struct option_spec *const *tables)
{
    struct option_list list = {0};

    while (tables && *tables)
        add_table(&list, *tables++);
    add_table(&list, common_options);
    return list;
}

static enum status explain_bad_option(const struct option_list *list, const char *typed)
{
    if (optopt >= FIRST_OPTION_CODE) {
        const struct option_spec *const spec = list->specs[optopt - FIRST_OPTION_CODE];
        return terminal_fail(STATUS_REFUSED, "--%s takes %s", spec->name,
                             spec->value ? spec->value : "no value");
    }
    if (optopt)
        return terminal_fail(STATUS_REFUSED, "unknown option -%c; --help lists them", optopt);

    struct spelling search = {.typed = typed + strspn(typed, "-")};
    for (int i = 0; i < list->count; i++)
        spelling_offer(&search, list->specs[i]->name);
    if (search.nearest)
        return terminal_fail(STATUS_REFUSED, "unknown option %s; did you mean --%s?", typed,
                             search.nearest);
    return terminal_fail(STATUS_REFUSED, "unknown option %s; --help lists them", typed);
}

enum status options_parse(int argc, char **argv, const struct option_spec *const *tables,
                          struct arguments *out)
{
    const struct option_list list = list_options(tables);

    *out = (struct arguments){.options = calloc((size_t)argc, sizeof *out->options)};
    if (!out->options)
        abort();
    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, "h", list.for_getopt, NULL)) != -1;) {
        if (code == '?')
            return explain_bad_option(&list, argv[optind - 1]);

        const struct option_spec *const spec =
            code == 'h' ? &common_options[0] : list.specs[code - FIRST_OPTION_CODE];
        if (!options_value(out, spec->name) || spec->repeats)
            out->options[out->option_count++] = (struct given_option){spec, optarg ? optarg : ""};
        else if (spec->value)
            return terminal_fail(STATUS_REFUSED, "--%s is given twice; give it once", spec->name);
    }
    out->operands = argv + optind;
    out->operand_count = (size_t)(argc - optind);
    out->json = options_value(out, "json") != NULL;
    return STATUS_OK;
}

bool options_is_common_with_value(const char *argument)
{
    for (const struct option_spec *spec = common_options; spec->name; spec++)
        if (spec->value && strncmp(argument, "--", 2) == 0 && strcmp(argument + 2, spec->name) == 0)
            return true;
    return false;
}

void options_print_help(const struct option_spec *const *tables)
{
    const struct option_list list = list_options(tables);

    puts("\nOptions:");
    for (int i = 0; i < list.count; i++) {
        const struct option_spec *const spec = list.specs[i];
        const int width = printf("  --%s %s", spec->name, spec->value ? spec->value : "");

        printf("%*s%s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "", spec->help,
               spec->repeats ? "; repeatable" : "");
    }
}

const char *options_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].spec->name, name) == 0)
            return arguments->options[i].value;
    return NULL;
}

enum status options_count(const struct arguments *arguments, const char *name, uint32_t *out)
{
    const char *const text = options_value(arguments, name);
    char *end;

    if (!text)
        return STATUS_OK;
    const long long count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > UINT32_MAX)
        return terminal_fail(STATUS_REFUSED, "--%s takes a whole number from 1, not \"%s\"", name,
                             text);
    *out = (uint32_t)count;
    return STATUS_OK;
}

enum status options_pair(const struct given_option *option, char **key, const char **value)
{
    const char *const equals = strchr(option->value, '=');

    if (!equals || equals == option->value)
        return terminal_fail(STATUS_REFUSED, "--%s takes %s, not \"%s\"", option->spec->name,
                             option->spec->value, option->value);
    if (asprintf(key, "%s.%.*s", option->spec->field, (int)(equals - option->value),
                 option->value) < 0)
        abort();
    *value = equals + 1;
    return STATUS_OK;
}

enum status options_set_once(json_t *query, const char *key, const char *value)
{
    if (json_object_get(query, key) || json_object_set_new(query, key, json_string(value)))
        return terminal_fail(STATUS_REFUSED, "give %s once, as UTF-8 text", key);
    return STATUS_OK;
}

enum status options_to_query(const struct arguments *arguments, json_t *query)
{
    enum status status = STATUS_OK;

    for (size_t i = 0; i < arguments->option_count && status == STATUS_OK; i++) {
        const struct given_option *const option = &arguments->options[i];
        const char *value = option->value;
        char *pair_key = NULL;

        if (option->spec->field && option->spec->repeats)
            status = options_pair(option, &pair_key, &value);
        if (option->spec->field && status == STATUS_OK)
            status = options_set_once(query, pair_key ? pair_key : option->spec->field, value);
        free(pair_key);
    }
    return status;
}
