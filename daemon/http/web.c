/* The web page. Its files hold no secret, so they need no token; the calls that they make do. */
#include <string.h>

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "proto/macros.h"

/* For each file: its name, a NUL, its text and a NUL. */
EMBED_FILE(web_files, BUILD_DIR "/web-files");

/* Trusted Types without a policy make the browser refuse innerHTML and its kin. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static const char *type_of(const char *name)
{
    const char *const extension = strrchr(name, '.');

    return !strcmp(extension, ".html")  ? "text/html; charset=utf-8"
           : !strcmp(extension, ".css") ? "text/css; charset=utf-8"
           : !strcmp(extension, ".svg") ? "image/svg+xml"
                                        : "text/javascript; charset=utf-8";
}

static bool reply_file(struct request *request, const char *wanted, struct error *err)
{
    for (const char *name = web_files; *name;) {
        const char *const text = name + strlen(name) + 1;
        const size_t size = strlen(text);

        if (strcmp(name, wanted) != 0) {
            name = text + size + 1;
            continue;
        }
        if (!reply_with(request, MHD_HTTP_OK, type_of(name),
                        MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_PERSISTENT),
                        err))
            return false;
        reply_header(request, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY, policy);
        reply_header(request, MHD_HTTP_HEADER_X_FRAME_OPTIONS, "DENY");
        reply_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
        return true;
    }
    return error_set(err, ERROR_NOT_FOUND, "the web page has no such file; it starts at /");
}

bool web_page(struct request *request, struct error *err)
{
    return reply_file(request, "index.html", err);
}

bool web_file(struct request *request, struct error *err)
{
    return reply_file(request, request->id, err);
}
