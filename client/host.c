#include "client/command.h"
#include "client/tree_view.h"

static void print_host(json_t *reply)
{
    tree_view_print(reply, 0);
}

static enum status host(const struct arguments *arguments, struct api *api)
{
    (void)arguments;
    return api_show(api, &(struct api_request){.path = "/v1/host"}, print_host);
}

const struct command host_command = {
    .name = "host",
    .summary = "describe the machine that measures",
    .run = host,
};
