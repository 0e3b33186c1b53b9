#include "daemon/measure/call_fault.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/measure/address_map.h"
#include "proto/macros.h"

/* How far from a buffer or the stack an address is still taken to have been meant for it. */
enum { BUFFER_REACH = 8 * PAGE_BYTES, STACK_REACH = 1 << 30 };

static bool place_by_buffer(const struct buffer *buffer, size_t index, uint64_t start,
                            uint64_t address, char text[CALL_PLACE_TEXT_SIZE])
{
    if (!address_within(address, start - BUFFER_REACH, buffer->size + 2ULL * BUFFER_REACH))
        return false;
    const int64_t offset = (int64_t)(address - start);

    snprintf(text, CALL_PLACE_TEXT_SIZE, "byte %" PRId64 " of args[%zu], %s %" PRIu32 " bytes%s",
             offset, index,
             offset < 0               ? "before the start of its"
             : offset >= buffer->size ? "past the end of its"
                                      : "a read-only buffer of",
             buffer->size,
             offset >= 0 && offset < buffer->size ? "; give it the access read_write or write"
                                                  : "; check its size and the other arguments");
    return true;
}

bool call_fault_place(const struct call *call, uint64_t address, char text[CALL_PLACE_TEXT_SIZE])
{
    const struct mapping *const segments = call->image->segments;
    struct argument_place places[LIMIT_ARGUMENTS];
    const char *place = NULL;

    call_place_arguments(call->arguments, places);
    for (size_t i = 0; i < call->arguments->count; i++) {
        const struct argument *const argument = &call->arguments->items[i];

        if (argument->kind == ARGUMENT_BUFFER &&
            place_by_buffer(&argument->buffer, i, places[i].value, address, text))
            return true;
    }
    if (address_within(address, CALL_STACK_END - CALL_STACK_BYTES - STACK_REACH, STACK_REACH))
        place = "beyond the 8 MiB of stack";
    else if (address_within(address, CALL_STACK_END, BUFFER_REACH))
        place = "above the top of the stack";
    else if (address_within(address, segments[SEGMENT_CODE].address, segments[SEGMENT_CODE].size))
        place = "in the object's code, which is read-only";
    else if (address_within(address, segments[SEGMENT_CONSTANTS].address,
                            segments[SEGMENT_CONSTANTS].size))
        place = "in the object's constants, which are read-only";
    else if (address < LIMIT_ADDRESS_END)
        place = "which is in none of its buffers or sections; check that args has a buffer for "
                "each pointer";
    return place && snprintf(text, CALL_PLACE_TEXT_SIZE, "%s", place) > 0;
}

bool call_fault_explain(const struct call *call, uint64_t rip, uint64_t address, struct error *err)
{
    const struct image_function *const function = image_function_at(call->image, rip);
    const char *const undefined = image_undefined_at(call->image, address);

    if (undefined)
        error_set(err, ERROR_INVALID_OBJECT,
                  "the function uses `%s`, which the object does not define; add its definition, "
                  "or join the objects with `ld -r`",
                  undefined);
    else if (!function)
        error_set(err, ERROR_MEMORY_FAULT,
                  "the function jumped to 0x%" PRIx64 ", which is in none of the object's "
                  "functions; a function pointer or a return address was wrong",
                  rip);
    else if (function->provided && !strcmp(function->name, "__stack_chk_fail"))
        error_set(err, ERROR_MEMORY_FAULT,
                  "the stack protector found that a function had overwritten its own stack frame");
    else if (function->provided && !strcmp(function->name, "__chk_fail"))
        error_set(err, ERROR_MEMORY_FAULT,
                  "a _FORTIFY_SOURCE check found a copy or fill that is larger than its target");
    else
        return false;
    return true;
}
