#include "proto/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/hex.h"

static const char *const code_names[] = {
    [ERROR_NONE] = "none",
    [ERROR_INVALID] = "invalid",
    [ERROR_UNAUTHORIZED] = "unauthorized",
    [ERROR_FORBIDDEN] = "forbidden",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_TOO_LARGE] = "too_large",
    [ERROR_CONFLICT] = "conflict",
    [ERROR_QUOTA] = "quota",
    [ERROR_BUSY] = "busy",
    [ERROR_STORAGE] = "storage",
    [ERROR_CANCELLED] = "cancelled",
    [ERROR_ASSEMBLY] = "assembly_error",
    [ERROR_INVALID_OBJECT] = "invalid_object",
    [ERROR_UNSUPPORTED] = "unsupported",
    [ERROR_ILLEGAL_INSTRUCTION] = "illegal_instruction",
    [ERROR_MEMORY_FAULT] = "memory_fault",
    [ERROR_ARITHMETIC_FAULT] = "arithmetic_fault",
    [ERROR_TRAP] = "trap",
    [ERROR_FORBIDDEN_SYSCALL] = "forbidden_syscall",
    [ERROR_TIMEOUT] = "timeout",
    [ERROR_LIMIT_EXCEEDED] = "limit_exceeded",
    [ERROR_INTERNAL] = "internal",
};

/* jansson refuses a string that is not UTF-8, and the message would be lost with it. */
static void make_valid_text(char *text)
{
    json_t *const valid = json_string(text);
    if (valid) {
        json_decref(valid);
        return;
    }
    for (; *text; text++)
        if ((unsigned char)*text >= 0x80)
            *text = '?';
}

__attribute__((format(printf, 4, 0))) static void
fill(struct error *err, enum error_code code, const char *pointer, const char *format, va_list args)
{
    struct error fresh = {.code = code};

    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    snprintf(fresh.pointer, sizeof fresh.pointer, "%s", pointer);
    make_valid_text(fresh.message);
    make_valid_text(fresh.pointer);
    *err = fresh;
}

bool error_set(struct error *err, enum error_code code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fill(err, code, "", format, args);
    va_end(args);
    return false;
}

bool error_invalid(struct error *err, const char *pointer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fill(err, ERROR_INVALID, pointer, format, args);
    va_end(args);
    return false;
}

bool error_locate(struct error *err, const char *format, ...)
{
    char pointer[sizeof err->pointer] = "";
    va_list args;

    va_start(args, format);
    vsnprintf(pointer, sizeof pointer, format, args);
    va_end(args);
    make_valid_text(pointer);
    error_set(err, err->code, "%s: %s", pointer + 1, err->message);
    memcpy(err->pointer, pointer, sizeof pointer);
    return false;
}

/* RFC 6901. The message keeps the key as it was typed. */
bool error_locate_member(struct error *err, const char *parent, const char *key)
{
    error_locate(err, "%s/%s", parent, key);
    for (size_t at = strlen(parent) + 1; at < strlen(err->pointer); at++) {
        char *const character = &err->pointer[at];

        if ((*character != '/' && *character != '~') || at + 2 >= sizeof err->pointer)
            continue;
        memmove(character + 1, character, sizeof err->pointer - at - 2);
        character[1] = *character == '/' ? '1' : '0';
        character[0] = '~';
    }
    make_valid_text(err->pointer);
    return false;
}

bool error_system(struct error *err, const char *action)
{
    return error_set(err, ERROR_INTERNAL, "cannot %s: %s", action, strerror(errno));
}

bool error_out_of_memory(struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "out of memory");
}

const char *error_code_name(enum error_code code)
{
    return code_names[code];
}

void error_prefix(struct error *err, const char *prefix)
{
    struct error worded;

    error_set(&worded, err->code, "%s%s", prefix, err->message);
    memcpy(err->message, worded.message, sizeof err->message);
}

json_t *error_to_json(const struct error *err)
{
    return json_pack("{ss ss so* ss* so* ss* so*}", "code", error_code_name(err->code), "detail",
                     err->message, "line", err->line ? json_integer(err->line) : NULL, "symbol",
                     err->symbol[0] ? err->symbol : NULL, "offset",
                     err->has_offset ? json_integer(err->offset) : NULL, "instruction",
                     err->instruction[0] ? err->instruction : NULL, "address",
                     err->has_address ? hex_number_json(err->address) : NULL);
}
