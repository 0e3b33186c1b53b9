/* Routes about the daemon itself. */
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
    return reply_json(request, MHD_HTTP_OK, pool_list_events(request->pool), err);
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
