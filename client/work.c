#include "client/work.h"

#include "client/member.h"
#include "client/terminal.h"
#include "proto/macros.h"

/* Below the idle timeout of common proxies. */
enum { LONGEST_WAIT_SECONDS = 25 };

bool work_is_pending(const json_t *reply)
{
    return member_is(reply, "state", "queued") || member_is(reply, "state", "running");
}

enum status work_find(struct api *api, const char *method, const char *id, const char **path)
{
    static const char *const paths[] = {WORK_JOBS, WORK_BATCHES, WORK_COMPARISONS};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const enum status status = api_send(
            api, &(struct api_request){method, paths[i], .id = id, .may_be_missing = true});

        *path = paths[i];
        if (status != STATUS_OK || api_reply(api))
            return status;
    }
    return terminal_fail(STATUS_REFUSED,
                         "no job or batch has the id \"%s\"; `snipbench results` lists jobs", id);
}

enum status work_wait(struct api *api, const char *path, uint32_t seconds)
{
    json_t *const first = json_incref(api_reply(api));
    struct api_request request = {.path = path, .id = member_text(first, "id")};
    enum status status = STATUS_OK;

    while (status == STATUS_OK && seconds && work_is_pending(api_reply(api))) {
        request.wait_seconds = MIN_OF(seconds, LONGEST_WAIT_SECONDS);
        seconds -= request.wait_seconds;
        status = api_send(api, &request);
    }
    json_decref(first);
    return status;
}

enum status work_follow(struct api *api, const char *path)
{
    json_t *const accepted = json_incref(api_reply(api));
    const char *const id = member_text(accepted, "id");
    enum status status = work_wait(api, path, WORK_FOREVER);

    if (status == STATUS_INTERRUPTED)
        status = work_abandon(api, path, id);
    else if (status != STATUS_OK)
        terminal_note("the %s was accepted; `snipbench get %s` shows it",
                      strcmp(path, WORK_JOBS) ? "comparison" : "job", id);
    json_decref(accepted);
    return status;
}

enum status work_abandon(struct api *api, const char *path, const char *id)
{
    const enum status status = api_send(api, &(struct api_request){"DELETE", path, .id = id});

    if (status != STATUS_OK)
        return status;
    return terminal_fail(STATUS_INTERRUPTED, "interrupted; cancelled what was left of %s", id);
}

enum status work_print_id(const struct api *api, bool json)
{
    if (json)
        api_print_reply(api);
    else
        terminal_line("%s", member_text(api_reply(api), "id"));
    return STATUS_OK;
}
