#include "tests/support/published.h"

#include <string.h>

#include "daemon/measure/event_core.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

static const char *this_microarchitecture(void)
{
    const struct cpu_identity cpu = event_core_identity();

    if (cpu.family == 0x1a)
        return "zen5";
    if (cpu.family == 0x19)
        return __builtin_cpu_supports("avx512f") ? "zen4" : "zen3";
    if (cpu.family == 6 && cpu.model == 0x55)
        return "skx";
    if (cpu.family == 6 && (cpu.model == 0x6a || cpu.model == 0x6c))
        return "icx";
    return cpu.family == 6 && (cpu.model == 0x8f || cpu.model == 0xcf) ? "spr" : "unknown";
}

/* Cuts the next field, which may be quoted, off *rest. */
static char *next_field(char **rest)
{
    if (!*rest || **rest != '"')
        return strsep(rest, ",");
    ++*rest;
    char *const field = strsep(rest, "\"");
    strsep(rest, ",");
    return field;
}

size_t published_read(struct published_row rows[MAX_PUBLISHED_ROWS])
{
    FILE *const file = figure_open_sample("published-cycles.csv");
    const char *const wanted = this_microarchitecture();
    size_t count = 0;
    char line[256];

    if (!file)
        return 0;
    while (count < MAX_PUBLISHED_ROWS && fgets(line, sizeof line, file)) {
        char *rest = line;
        if (strcmp(next_field(&rest), wanted) != 0)
            continue;
        const char *const mode = next_field(&rest), *const instruction = next_field(&rest);
        REQUIRE(rest, "a row of published-cycles.csv has too few fields");
        snprintf(rows[count].mode, sizeof rows[count].mode, "%s", mode);
        snprintf(rows[count].instruction, sizeof rows[count].instruction, "%s", instruction);
        rows[count++].cycles = strtod(rest, NULL);
    }
    fclose(file);
    if (!count)
        printf("SKIPPED: published-cycles.csv has no rows for this CPU (%s)\n", wanted);
    return count;
}
