/* The instruction table as people read it. */
#pragma once

#include "client/api.h"

#define TABLE_PATH "/v1/instructions"
#define TABLE_DIFF_PATH "/v1/instructions/diff"

/* These fetch what the query asks for, and print it. */
enum status table_view_show(struct api *api, json_t *query);
enum status table_view_show_diff(struct api *api, json_t *query);
