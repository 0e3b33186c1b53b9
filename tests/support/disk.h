/* Disks that fail, without privileges. */
#pragma once

#include "tests/support/daemon.h"

/* Moves a prepared daemon's database to a file system that only this process and its children
 * see. The process must have one thread. False if this machine does not allow it. */
bool disk_mount(struct daemon *daemon);

/* Shrinks that file system to what it holds, or gives it room again. */
void disk_set_full(const struct daemon *daemon, bool full);

void disk_unmount(const struct daemon *daemon);

enum disk_failure { DISK_SOUND, DISK_FAILS_WRITES, DISK_FAILS_SYNCS, DISK_FAILS_AT_RANDOM };

#define DISK_SWITCH "FAILING_DISK_SWITCH"

/* A prepared daemon's calls that write or sync a database will pass through tests/preload. */
void disk_intercept(struct daemon *daemon);

/* Which of those calls end in EIO. */
void disk_set_failure(enum disk_failure failure);
