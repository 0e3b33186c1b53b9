#include "daemon/measure/reload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOVE_BYTES = 6 };

/* The most that one move adds, on a core with two units free for it. */
#define MOVE_CYCLES 0.5

bool reload_extend(const struct analysis *analysis, struct snippet *out)
{
    const struct start *const start = &analysis->starts[0];
    const struct bytes *const code = &analysis->snippet->code;

    if (!start->lost_pointers || analysis->snippet->fixed_memory ||
        !analysis->facts.instruction_count)
        return false;
    uint8_t *const bytes = malloc(code->size + (size_t)GENERAL_COUNT * MOVE_BYTES);
    if (!bytes)
        return false;
    uint8_t *end = mempcpy(bytes, code->data, code->size);
    for (uint8_t index = 0; index < (uint8_t)GENERAL_COUNT; index++) {
        if (!(start->lost_pointers & source_bit(index)))
            continue;
        if (index >= 8)
            *end++ = 0x41;
        *end++ = 0xb8 | (index & 7); /* mov r32, imm32: our pointers are below 2 GiB */
        end = mempcpy(end, &start->state.registers[index], sizeof(uint32_t));
    }
    *out = *analysis->snippet;
    out->code = (struct bytes){bytes, (size_t)(end - bytes)};
    return true;
}

bool reload_qualify(const struct analysis *analysis, struct result *result)
{
    const source_set lost = analysis->starts[0].lost_pointers;
    char names[GENERAL_COUNT * (REGISTER_NAME_SIZE + 2)] = "";
    char *end = names;

    for (uint8_t index = 0; index < (uint8_t)GENERAL_COUNT; index++) {
        char name[REGISTER_NAME_SIZE];

        register_name(&(struct register_value){REGISTER_GENERAL, index, sizeof(uint64_t), {0}},
                      name);
        if (lost & source_bit(index))
            end = stpcpy(stpcpy(end, end == names ? "" : ", "), name);
    }
    for (size_t i = 0; i < result->measurement_count; i++) {
        struct measurement *const measurement = &result->measurements[i];

        measurement->per_instruction = measurement->per_snippet / analysis->facts.instruction_count;
        measurement->low =
            fmax(measurement->low - (i ? 1 : MOVE_CYCLES) * __builtin_popcountll(lost), 0);
    }
    result->stable = false;
    return json_object_set_new(
               result->details, "unstable",
               json_sprintf("the snippet overwrites its own pointer, so a move sets %s "
                            "again after each copy, and is included in the value",
                            names)) == 0;
}
