#include "daemon/http/access.h"

#include <string.h>

#include "daemon/http/guard.h"
#include "daemon/http/routes.h"

static bool is_public(const struct request *request)
{
    return request->route && request->route->public;
}

/* Without tokens, all that keeps a web page from submitting code is that it cannot forge these. */
static bool check_local(const struct request *request, struct error *err)
{
    const char *const given = request_header(request, MHD_HTTP_HEADER_HOST);
    const char *const host = given ? given : "localhost"; /* HTTP/1.0, so no browser */

    if (!guard_host_is_local(host))
        return error_set(err, ERROR_FORBIDDEN,
                         "Host \"%.80s\" is foreign; call the daemon as localhost or 127.0.0.1, or "
                         "start it with --token-file",
                         host);
    /* A link, an image or a script sends no Origin. Other pages may link to ours. */
    return (guard_origin_is_own(request_header(request, MHD_HTTP_HEADER_ORIGIN), host) &&
            (is_public(request) || guard_site_is_own(request_header(request, "Sec-Fetch-Site")))) ||
           error_set(err, ERROR_FORBIDDEN,
                     "the Origin is foreign; pages from elsewhere may call only a daemon that was "
                     "started with --token-file. If a link led here, enter the address again");
}

static bool check_role(const struct route *route, const struct caller *caller, struct error *err)
{
    if (caller->role == ROLE_READ && route_changes(route))
        return error_set(err, ERROR_FORBIDDEN,
                         "the token of %s may only read; %s %s needs one that may submit",
                         caller->name, route->method, route->path);
    return caller->role == ROLE_ADMIN || !route->for_admins ||
           error_set(err, ERROR_FORBIDDEN, "%s %s needs a token with the role admin", route->method,
                     route->path);
}

static bool check_token(struct tokens *tokens, struct request *request, struct error *err)
{
    const char *const given = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    struct caller caller;

    if (is_public(request))
        return true;
    if (!tokens_identify(tokens, given, &caller))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "%s; send \"Authorization: Bearer TOKEN\" with one of its tokens",
                         given ? "the daemon does not know this token"
                               : "the daemon needs a token");
    memcpy(request->origin.submitter, caller.name, sizeof caller.name);
    request->owner = caller.role == ROLE_ADMIN ? NULL : request->origin.submitter;
    return !request->route || check_role(request->route, &caller, err);
}

bool access_check(struct tokens *tokens, struct request *request, struct error *err)
{
    return tokens ? check_token(tokens, request, err) : check_local(request, err);
}
