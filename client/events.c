#include "client/command.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/tree_view.h"
#include "proto/macros.h"

enum { WIDEST_NAME = 48 };

static void print_events(json_t *list)
{
    const json_t *const items = json_object_get(list, "items");
    json_t *const summary = json_copy(list);
    const json_t *item;
    size_t i, width = strlen("NAME");

    json_object_del(summary, "items");
    if (!*member_text(list, "reason"))
        json_object_del(summary, "reason");
    tree_view_print(summary, 0);
    json_decref(summary);

    json_array_foreach (items, i, item)
        width = MAX_OF(width, MIN_OF(strlen(member_text(item, "name")), WIDEST_NAME));
    printf("\n%-*s  %-8s  %s\n", (int)width, "NAME", "KIND", "DESCRIPTION");
    json_array_foreach (items, i, item)
        terminal_line("%-*s  %-8s  %s", (int)width, member_text(item, "name"),
                      member_text(item, "kind"), member_text(item, "description"));
}

static enum status events(const struct arguments *arguments, struct api *api)
{
    (void)arguments;
    return api_show(api, &(struct api_request){.path = "/v1/events"}, print_events);
}

const struct command events_command = {
    .name = "events",
    .summary = "list what the machine can count",
    .run = events,
};
