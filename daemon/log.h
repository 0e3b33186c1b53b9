/* The daemon's log is its standard error. */
#pragma once

#include <stdio.h>

#define LOG(format, ...) fprintf(stderr, "snipbenchd: " format "\n", ##__VA_ARGS__)
