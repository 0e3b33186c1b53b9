/* JSON of any size through a stream. What is above the server's payload limit goes ahead in parts,
 * and the message then holds only their number and hash. Safe from any thread. */
#pragma once

#include "daemon/fleet/link.h"

bool parcel_is_large(struct link *link, size_t size);

/* If it is checked, a refusal by the server is logged. */
bool parcel_send(struct link *link, const char *subject, const char *text, bool checked);

/* NULL on failure: ERROR_NOT_FOUND if parts are missing, else ERROR_INVALID. With last_use the
 * parts are then removed. */
json_t *parcel_open(struct link *link, natsMsg *message, bool last_use, struct error *err);

/* Removes the parts that were sent for this subject. */
void parcel_discard(struct link *link, const char *subject);
