#include "tests/support/quoted_json.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/require.h"

json_t *quoted_json(const char *text)
{
    char *const copy = strdup(text);
    json_error_t fault;

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *const json = json_loads(copy, 0, &fault);

    free(copy);
    REQUIRE(json, "%s: %s", text, fault.text);
    return json;
}
