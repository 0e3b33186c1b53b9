#include "tests/support/objects.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "proto/job.h"
#include "tests/support/require.h"

struct object objects_make(const struct daemon *daemon, const char *command_format, ...)
{
    static unsigned serial;
    struct object object;
    char command[2048];
    va_list arguments;

    snprintf(object.path, sizeof object.path, "%s/%d-%u.o", daemon->directory, getpid(), serial++);
    const int used = snprintf(command, sizeof command, "out=%s; ", object.path);
    va_start(arguments, command_format);
    vsnprintf(command + used, sizeof command - used, command_format, arguments);
    va_end(arguments);
    REQUIRE(system(command) == 0, "failed: %s", command);
    return object;
}

struct object objects_compile(const struct daemon *daemon, const char *compiler, const char *source)
{
    return objects_make(daemon, "%s -w -c tests/kernels/%s -o $out", compiler, source);
}

struct bytes objects_read(const struct object *object)
{
    FILE *const file = fopen(object->path, "re");

    REQUIRE(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", object->path);
    const size_t size = ftell(file);
    const struct bytes bytes = {malloc(size + 1), size};
    rewind(file);
    REQUIRE(bytes.data && fread(bytes.data, 1, size, file) == size, "cannot read %s", object->path);
    fclose(file);
    return bytes;
}

json_t *objects_job(const struct object *object, const char *symbol, const char *args)
{
    const struct bytes bytes = objects_read(object);
    json_t *const job =
        json_pack("{so ss*}", "object", hex_base64_json(bytes.data, bytes.size), "symbol", symbol);
    char *const words = strdup(args);
    char *rest = NULL;
    struct error err;

    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        REQUIRE(job_set_from_text(job, "arg", word, &err), "%s", err.message);
    free(words);
    free(bytes.data);
    return job;
}
