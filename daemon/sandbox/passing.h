/* Passes open files to another process. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

enum { PASSING_MOST_DESCRIPTORS = 8 };

/* Sends the parts as one packet, with copies of the descriptors. False with errno on failure. */
bool passing_send(int socket, struct iovec *parts, size_t part_count, const int *descriptors,
                  size_t count);
