/* Output that may hold other people's text. Control characters, and those that reorder text, are
 * written as \uXXXX: harmless on a terminal, and the same text inside a JSON string. */
#pragma once

#include <stdio.h>

#include "client/status.h"

/* One line of standard output; a line break among the arguments is escaped too. */
void terminal_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Text that keeps its lines, each after indent, on standard output. */
void terminal_block(const char *indent, const char *text, size_t size);

/* "snipbench: ..." on standard error. */
void terminal_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* As terminal_note; returns status. */
enum status terminal_fail(enum status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
