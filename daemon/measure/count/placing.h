/* Where a snippet stands, and how it starts, when it is timed. */
#pragma once

#include "daemon/measure/measure.h"

struct placing {
    struct bytes code; /* with the displacements of the first copy */
    uint64_t address;
    uint32_t start;      /* which starting values */
    json_t *disassembly; /* a result's "code"; NULL if the code could not be decoded */
};

/* May run the snippet for a short while. The caller frees out, also on failure. */
bool placing_find(struct station *station, const struct snippet *snippet,
                  const struct run_control *control, struct placing *out, struct error *err);

void placing_free(struct placing *placing);
