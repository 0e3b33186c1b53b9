/* Command-line options, declared in tables that also give the help. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "client/status.h"

/* A table ends at a NULL name, and a list of tables at NULL. */
struct option_spec {
    const char *name;
    const char *value; /* its placeholder in the help; NULL for a flag */
    const char *help;
    const char *field; /* the job field or query parameter that it sets, or NULL */
    bool repeats;
};

#define OPTION_TABLES(...) ((const struct option_spec *const[]){__VA_ARGS__, NULL})

struct given_option {
    const struct option_spec *spec;
    const char *value; /* "" for a flag */
};

/* Strings point into argv. */
struct arguments {
    struct given_option *options;
    size_t option_count;
    char **operands;
    size_t operand_count;
    bool json;
};

/* Takes the common options and those of tables, which may be NULL. Says why it fails. The caller
 * frees out->options, after a failure too. */
enum status options_parse(int argc, char **argv, const struct option_spec *const *tables,
                          struct arguments *out);

/* Whether the next argument is this one's value, as after "--url". */
bool options_is_common_with_value(const char *argument);

void options_print_help(const struct option_spec *const *tables);

/* NULL if the option was not given. */
const char *options_value(const struct arguments *arguments, const char *name);

/* Leaves out alone if the option was not given. Says why it fails. */
enum status options_count(const struct arguments *arguments, const char *name, uint32_t *out);

/* Splits KEY=VALUE into "<field>.KEY", which the caller frees, and VALUE. Says why it fails. */
enum status options_pair(const struct given_option *option, char **key, const char **value);

/* Adds a parameter to a query that does not have it yet. Says why it fails. */
enum status options_set_once(json_t *query, const char *key, const char *value);

/* Adds each option that has a field; one that repeats is a KEY=VALUE. Says why it fails. */
enum status options_to_query(const struct arguments *arguments, json_t *query);
