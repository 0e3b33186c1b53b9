#include "proto/defaults.h"

#include "proto/macros.h"

static const char *const merged_fields[] = {"labels", "registers"};

bool defaults_apply(json_t *defaults, json_t *job)
{
    if (!defaults || !json_is_object(job))
        return true;
    for (size_t i = 0; i < COUNT_OF(merged_fields); i++) {
        json_t *const own = json_object_get(job, merged_fields[i]);
        json_t *const shared = json_object_get(defaults, merged_fields[i]);
        if (json_is_object(own) && json_is_object(shared) &&
            json_object_update_missing(own, shared) != 0)
            return false;
    }
    return json_object_update_missing(job, defaults) == 0;
}
