#include "client/command.h"
#include "client/tree_view.h"

static enum status host(const struct arguments *arguments, struct api *api)
{
    const enum status status = api_send(api, &(struct api_request){.path = "/v1/host"});

    if (status != STATUS_OK)
        return status;
    if (arguments->json)
        api_print_reply(api);
    else
        tree_view_print(api_reply(api), 0);
    return STATUS_OK;
}

const struct command host_command = {
    .name = "host",
    .summary = "describe the machine that measures",
    .run = host,
};
