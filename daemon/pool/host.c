#include "daemon/pool/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

json_t *host_read_fields(const char *path, int32_t processor)
{
    json_t *const fields = json_object();
    FILE *const file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool wanted = true;

    while (file && getline(&line, &capacity, file) > 0) {
        char *value = strchr(line, ':');
        if (!value)
            continue;
        line[strcspn(line, "\t:")] = '\0';
        value += 1 + strspn(value + 1, " \t");
        if (!strcmp(line, "processor")) {
            const long number = strtol(value, NULL, 10);
            if (number > processor)
                break;
            wanted = number == processor;
        }
        if (wanted)
            json_object_set_new(fields, line, json_stringn(value, strcspn(value, "\n")));
    }
    if (file)
        fclose(file);
    free(line);
    return fields;
}

static json_t *integer_field(const json_t *fields, const char *key)
{
    const char *const text = json_string_value(json_object_get(fields, key));
    char *end = NULL;
    const long value = text ? strtol(text, &end, 10) : 0;

    return text && end != text ? json_integer(value) : NULL;
}

json_t *host_describe(const struct worker_cpu *worker, const char *hostname)
{
    json_t *const cpu = host_read_fields("/proc/cpuinfo", worker->cpu);
    json_t *const process = host_read_fields("/proc/self/status", worker->cpu);
    struct utsname system = {0};

    uname(&system);
    // clang-format off
    json_t *const host = json_pack(
        "{so? sO? sO? so? so? so? ss? sO? ss ss sO?}",
        "hostname", json_string(hostname ? hostname : system.nodename),
        "cpu_model", json_object_get(cpu, "model name"),
        "vendor", json_object_get(cpu, "vendor_id"),
        "family", integer_field(cpu, "cpu family"),
        "model", integer_field(cpu, "model"),
        "stepping", integer_field(cpu, "stepping"),
        "core_type", worker->core_type[0] ? worker->core_type : NULL,
        "microcode", json_object_get(cpu, "microcode"),
        "kernel", system.release,
        "version", SNIPBENCH_VERSION,
        "store_bypass", json_object_get(process, "Speculation_Store_Bypass"));
    // clang-format on
    json_decref(cpu);
    json_decref(process);
    return host;
}
