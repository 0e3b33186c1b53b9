/* Shared by the commands that make a batch. */
#pragma once

#include "client/api.h"
#include "client/options.h"

/* Prints each job of the last reply's batch as it ends, and cancels the rest on an interrupt. */
enum status batch_follow(const struct arguments *arguments, struct api *api);
