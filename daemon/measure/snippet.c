#include "daemon/measure/snippet.h"

#include <stdlib.h>

void snippet_free(struct snippet *snippet)
{
    free(snippet->code.data);
    free(snippet->init.data);
    registers_free(&snippet->registers);
    memory_map_free(&snippet->memory);
    *snippet = (struct snippet){0};
}
