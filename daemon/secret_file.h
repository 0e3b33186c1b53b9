/* Files that hold secrets or say who may call, and what every user of the machine may do to them.
 */
#pragma once

#include "proto/error.h"

/* By its mode, and by those of its folders. False if it is missing, or no regular file. */
bool secret_file_is_readable_by_all(const char *path);

/* These refuse as ERROR_INVALID, with the cure. path may be NULL. */
bool secret_file_refuse_writable(const char *path, struct error *err);
bool secret_file_refuse_readable(const char *path, struct error *err);
