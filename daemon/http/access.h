/* Who may make which call. */
#pragma once

#include "daemon/http/request.h"
#include "daemon/http/tokens.h"

/* For a request whose route has been looked up. Sets its submitter and owner. tokens is NULL for a
 * daemon that has none. */
bool access_check(struct tokens *tokens, struct request *request, struct error *err);
