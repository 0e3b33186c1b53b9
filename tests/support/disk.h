/* Disks that fail, without privileges. Both change the calling process for good, and need it to
 * have one thread. Each returns false if this machine does not allow it. */
#pragma once

#include "tests/support/daemon.h"

/* Moves a prepared daemon's database to a file system that only this process and its children
 * see. */
bool disk_mount(struct daemon *daemon);

/* Shrinks that file system to what it holds, or gives it room again. */
void disk_set_full(const struct daemon *daemon, bool full);

void disk_unmount(const struct daemon *daemon);

enum disk_failure { DISK_SOUND, DISK_FAILS_WRITES, DISK_FAILS_SYNCS, DISK_FAILS_AT_RANDOM };

/* From now on, children's calls that write or sync a database pass through this process. */
bool disk_intercept(void);

/* Which of those calls end in EIO. */
void disk_set_failure(enum disk_failure failure);
