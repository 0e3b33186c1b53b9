/* A comparison as a table, as Markdown or as JUnit. */
#pragma once

#include "client/api.h"
#include "client/options.h"

/* --markdown and --junit. */
extern const struct option_spec comparison_view_options[];

/* Prints the last reply as the arguments ask; returns the exit status that it earns. */
enum status comparison_view_show(const struct arguments *arguments, const struct api *api);
