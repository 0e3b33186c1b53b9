/* A progress bar on standard error, if that is a terminal; otherwise nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct progress {
    size_t total;
    bool enabled, visible, shares_screen;
    double started, drawn; /* seconds */
};

struct progress progress_start(size_t total);

/* Redraws the bar if it is hidden, or not fresh. */
void progress_show(struct progress *progress, size_t done);

/* Call before writing to standard output, which may be the same terminal. */
void progress_make_room(struct progress *progress);

void progress_hide(struct progress *progress);
