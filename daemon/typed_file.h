/* A small text file that a person edits, such as the config file. */
#pragma once

#include "proto/error.h"

/* Its text, with LF for every line ending and a plain space for every odd one. The caller frees
 * it. On failure returns NULL and fills err. */
char *typed_file_read(const char *path, struct error *err);
