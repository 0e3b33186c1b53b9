/* Output that may hold other people's text. Control characters, and those that reorder text, are
 * written as \uXXXX: harmless on a terminal, and the same text inside a JSON string. */
#pragma once

#include <stdio.h>

#include "client/status.h"

/* One line of standard output; a line break among the arguments is escaped too. */
void terminal_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The columns that text takes there. */
int terminal_width(const char *text);

/* The width, in bytes, with which "%-*s" pads text to this many columns. */
int terminal_padded(const char *text, int columns);

/* Text that keeps its lines, each after indent, on standard output. */
void terminal_block(const char *indent, const char *text, size_t size);

/* "snipbench: ..." on standard error. */
void terminal_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* As terminal_note; returns status. */
enum status terminal_fail(enum status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
