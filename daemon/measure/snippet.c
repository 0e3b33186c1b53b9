#include "daemon/measure/snippet.h"

#include <stdlib.h>

bool snippet_add_mapping(struct snippet *snippet, const struct mapping *mapping)
{
    struct mapping *const grown =
        reallocarray(snippet->mappings, snippet->mapping_count + 1, sizeof *grown);

    if (!grown)
        return false;
    grown[snippet->mapping_count++] = *mapping;
    snippet->mappings = grown;
    return true;
}

bool snippet_add_refill(struct snippet *snippet, struct address_range range)
{
    struct address_range *const grown =
        reallocarray(snippet->refills, snippet->refill_count + 1, sizeof *grown);

    if (!grown)
        return false;
    grown[snippet->refill_count++] = range;
    snippet->refills = grown;
    return true;
}

void snippet_free(struct snippet *snippet)
{
    free(snippet->code.data);
    free(snippet->init.data);
    free(snippet->mappings);
    free(snippet->refills);
    registers_free(&snippet->registers);
    memory_map_free(&snippet->memory);
    *snippet = (struct snippet){0};
}
