#include "tests/support/yaml_results.h"

#include <string.h>

#include "daemon/history/exegesis_document.h"
#include "daemon/history/yaml_json.h"
#include "tests/support/require.h"

json_t *yaml_results_read(const char *text)
{
    struct yaml_cutter cutter = {.at = text, .end = text + strlen(text), .line = 1};
    json_t *const documents = json_array();
    struct error err;

    for (struct yaml_piece piece; yaml_json_cut(&cutter, &piece);) {
        json_t *const parsed = yaml_json_parse(&piece, &err);
        json_t *const document = parsed ? exegesis_document_check(parsed, &err) : NULL;

        REQUIRE(document, "%s in:\n%.*s", err.message, (int)piece.size, piece.text);
        json_array_append_new(documents, document);
        json_decref(parsed);
    }
    return documents;
}
