/* /v1/hosts */
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

bool hosts_list(struct request *request, struct error *err)
{
    return reply_json(request, MHD_HTTP_OK, fleet_describe(request->fleet), err);
}

bool hosts_forget(struct request *request, struct error *err)
{
    return fleet_forget(request->fleet, request->id, err) && hosts_list(request, err);
}
