#include "daemon/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE_SIZE = 1024 };

/* A terminal's shell may have inherited the variable, so it must name this very stream. */
static bool writes_to_journal(void)
{
    const char *const journal = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[48];

    if (!journal || fstat(STDERR_FILENO, &status) != 0)
        return false;
    snprintf(own, sizeof own, "%lu:%lu", status.st_dev, status.st_ino);
    return !strcmp(own, journal);
}

void log_line(const char *priority, const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *c = line; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
    fprintf(stderr, "%s%s\n", writes_to_journal() ? priority : "snipbenchd: ", line);
}
