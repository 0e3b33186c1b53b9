#include "client/command.h"

static enum status metrics(const struct arguments *arguments, struct api *api)
{
    (void)arguments;
    return api_send(api, &(struct api_request){.path = "/metrics", .to_output = true});
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print the daemon's metrics, as Prometheus reads them",
    .run = metrics,
};
