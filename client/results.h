/* The options that choose among results. Their fields are query parameters. */
#pragma once

#include "client/options.h"

extern const struct option_spec results_filter_options[];
