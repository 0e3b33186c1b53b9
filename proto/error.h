/* The one error type. The deepest function fills it; only the HTTP layer maps codes to statuses. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum error_code {
    ERROR_NONE,

    /* A request that was refused. */
    ERROR_INVALID,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_TOO_LARGE,
    ERROR_CONFLICT,
    ERROR_QUOTA,
    ERROR_BUSY,
    ERROR_STORAGE,

    /* A job that did not end with a result. */
    ERROR_CANCELLED,
    ERROR_ASSEMBLY,
    ERROR_INVALID_OBJECT,
    ERROR_UNSUPPORTED,
    ERROR_ILLEGAL_INSTRUCTION,
    ERROR_MEMORY_FAULT,
    ERROR_ARITHMETIC_FAULT,
    ERROR_TRAP,
    ERROR_FORBIDDEN_SYSCALL,
    ERROR_TIMEOUT,
    ERROR_LIMIT_EXCEEDED,
    ERROR_INTERNAL, /* our fault, never the snippet's */
};

struct error {
    enum error_code code;
    char message[480];
    char pointer[96];      /* JSON Pointer into the request, or "" */
    char instruction[112]; /* text of the instruction at offset, or "" */
    char symbol[128];      /* of the function that offset is in, or "" */
    uint32_t line;         /* from 1; 0 if none applies */
    bool has_offset, has_address;
    uint32_t offset;
    uint64_t address;
};

/* Resets err and fills it. Long text is cut, and bytes that are not UTF-8 become '?', so the
 * arguments may hold users' text; they may also point into err. Always returns false. */
bool error_set(struct error *err, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* As error_set with ERROR_INVALID, for the request field at pointer. */
bool error_invalid(struct error *err, const char *pointer, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Says where a refusal applies: sets its pointer, and starts its message with "<pointer>: ",
 * without the first slash. Returns false. */
bool error_locate(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* As error_locate, for a member of the object at parent whose key users choose. */
bool error_locate_member(struct error *err, const char *parent, const char *key);

/* Puts text before the message, and keeps the rest of err. */
void error_prefix(struct error *err, const char *prefix);

/* ERROR_INTERNAL: "cannot <action>: <errno's text>". */
bool error_system(struct error *err, const char *action);

bool error_out_of_memory(struct error *err);

const char *error_code_name(enum error_code code);

/* A failed job's "error" member; NULL when out of memory. */
json_t *error_to_json(const struct error *err);
