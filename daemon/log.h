/* The daemon's log is its standard error. A message is one line, whatever its arguments hold. In
 * the journal it carries its priority, and not the program's name. Safe from any thread. */
#pragma once

#include <stdio.h>
#include <systemd/sd-daemon.h>

#define LOG(...) log_line(SD_INFO, __VA_ARGS__)
#define LOG_WARNING(...) log_line(SD_WARNING, "warning: " __VA_ARGS__)
#define LOG_FAILURE(...) log_line(SD_ERR, __VA_ARGS__)

void log_line(const char *priority, const char *format, ...) __attribute__((format(printf, 2, 3)));
