/* The events that libpfm4 4.13 would make the kernel count wrongly. */
#pragma once

#include "daemon/measure/events.h"

/* Mends the event's encoding, or says why it cannot be counted. full_name is libpfm4's, as in
 * "spr::TOPDOWN:SLOTS:e=0:i=0". */
void event_errata_apply(const char *full_name, struct event *event);
