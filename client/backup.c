#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/command.h"
#include "client/interrupt.h"
#include "client/terminal.h"

static enum status download(struct api *api, FILE *file)
{
    return api_send(api,
                    &(struct api_request){.path = "/v1/backup", .to_output = true, .file = file});
}

/* The file gets its name only once it is whole and on disk. */
static enum status save(struct api *api, const char *path, char *partial)
{
    const int fd = mkstemp(partial);
    FILE *const file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file)
        return terminal_fail(STATUS_REFUSED, "cannot write %s: %s", path, strerror(errno));
    enum status status = download(api, file);
    if (ferror(file) || (status == STATUS_OK &&
                         (fflush(file) != 0 || fsync(fd) != 0 || rename(partial, path) != 0)))
        status = terminal_fail(STATUS_REFUSED, "cannot write %s: %s", path, strerror(errno));
    if (status != STATUS_OK)
        unlink(partial);
    fclose(file);
    return status;
}

static enum status backup(const struct arguments *arguments, struct api *api)
{
    const char *const path = arguments->operands[0];
    char *partial;

    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO)
                   ? terminal_fail(STATUS_REFUSED, "a database is not text; give a file or a pipe")
                   : download(api, NULL);
    if (access(path, F_OK) == 0)
        return terminal_fail(STATUS_REFUSED, "%s exists; give another name, or remove it", path);
    if (asprintf(&partial, "%s.partial-XXXXXX", path) < 0)
        abort();
    interrupt_catch();
    const enum status status = save(api, path, partial);
    free(partial);
    return status;
}

const struct command backup_command = {
    .name = "backup",
    .operand = "FILE",
    .summary = "save a copy of the daemon's database, while it goes on working",
    .details = "FILE must not exist; - is standard output. A daemon can be started on the copy.",
    .run = backup,
};
