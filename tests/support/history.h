/* A daemon for each test, with a history that the test plants. In job texts ' stands for ". Any
 * failure aborts. */
#pragma once

#include <check.h>

#include "tests/support/api.h"

/* Code whose times differ so much that no noise can hide it. */
#define HISTORY_FAST "'hex': '480fafc0'"
#define HISTORY_SLOW "'hex': '480fafc0480fafc0480fafc0'"

extern struct daemon history_daemon;

void history_add_fixture(TCase *tests);

/* Ends the daemon with this signal, and starts it again. */
void history_restart(int signal_number);

/* Runs a job with these further fields, whether or not it fails. commit may be NULL. */
struct id history_run(const char *name, const char *commit, const char *fields);

/* Runs a job, and then makes its stored result stable, and exactly value. */
struct id history_plant(const char *name, const char *commit, double value);

/* Moves a stored job to a copy of its host in which field has this value. */
void history_rehost(const struct id *job, const char *field, const char *value);

void history_edit(const char *sql_format, ...) __attribute__((format(printf, 1, 2)));
