#include "daemon/http/guard.h"

#include <arpa/inet.h>
#include <string.h>

bool guard_host_is_local(const char *host)
{
    const size_t length = *host == '[' ? strnlen(host, strlen("[::1]")) : strcspn(host, ":");
    const char *const port = host + length;
    char name[INET_ADDRSTRLEN] = "";
    struct in_addr address;

    if (length >= sizeof name ||
        (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")])))
        return false;
    memcpy(name, host, length);
    return !strcasecmp(name, "localhost") || !strcmp(name, "[::1]") ||
           (inet_pton(AF_INET, name, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

bool guard_origin_is_own(const char *origin, const char *host)
{
    const char *const scheme_end = origin ? strstr(origin, "://") : NULL;

    return !origin || (scheme_end && !strncasecmp(origin, "http", strlen("http")) &&
                       !strcasecmp(scheme_end + strlen("://"), host));
}

bool guard_site_is_own(const char *site)
{
    return !site || !strcmp(site, "same-origin") || !strcmp(site, "none");
}
