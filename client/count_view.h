/* The counts of a job, as an annotated listing or a file for KCachegrind. */
#pragma once

#include "client/api.h"

/* Blocks that never ran are folded unless verbose. */
void count_view_print(const json_t *result, bool verbose);

/* Fetches the profile of the last reply's job and writes it to path. The last reply is lost. Says
 * why it fails. */
enum status count_view_save_callgrind(struct api *api, const char *path);
