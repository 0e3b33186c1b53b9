/* Routes about the daemon itself. */
#include <unistd.h>

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "proto/macros.h"

EMBED_FILE(openapi_text, "proto/openapi.json");

bool service_host(struct request *request, struct error *err)
{
    return reply_json(request, MHD_HTTP_OK, pool_describe(request->pool), err);
}

bool service_check_host(struct request *request, struct error *err)
{
    pool_survey(request->pool);
    return service_host(request, err);
}

bool service_events(struct request *request, struct error *err)
{
    json_t *const events = pool_list_events(request->pool, err);

    return events && reply_json(request, MHD_HTTP_OK, events, err);
}

bool service_health(struct request *request, struct error *err)
{
    return reply_json(request, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"), err);
}

bool service_openapi(struct request *request, struct error *err)
{
    struct MHD_Response *const response =
        MHD_create_response_from_buffer((uintptr_t)openapi_text_end - (uintptr_t)openapi_text,
                                        (void *)openapi_text, MHD_RESPMEM_PERSISTENT);

    return reply_with(request, MHD_HTTP_OK, TYPE_JSON, response, err);
}

bool service_backup(struct request *request, struct error *err)
{
    const struct patience patience = request_patience(request->connection, 0);
    int fd = -1;

    if (!store_backup(request->store, patience.gave_up, patience.context, &fd, err))
        return false;
    struct MHD_Response *const response =
        MHD_create_response_from_fd64((uint64_t)lseek(fd, 0, SEEK_END), fd);
    if (!response)
        close(fd);
    if (!reply_with(request, MHD_HTTP_OK, "application/vnd.sqlite3", response, err))
        return false;
    reply_header(request, MHD_HTTP_HEADER_CONTENT_DISPOSITION, "attachment; filename=snipbench.db");
    return true;
}
