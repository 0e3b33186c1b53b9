/* Keeps web pages away from a daemon that has no tokens. */
#pragma once

#include <stdbool.h>

/* True for a Host header that can only mean this machine, whatever DNS says. */
bool guard_host_is_local(const char *host);

/* True unless a browser says that a page from elsewhere made the request. origin may be NULL. */
bool guard_origin_is_own(const char *origin, const char *host);

/* The same for the header Sec-Fetch-Site, to which another port of this host is "same-site". */
bool guard_site_is_own(const char *site);
