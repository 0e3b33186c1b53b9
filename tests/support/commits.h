/* A long history, quickly. Any failure aborts. */
#pragma once

/* The database holds one batch, of commit 0, and no daemon uses it. Each further commit becomes a
 * copy of all its rows, a minute later. */
void commits_copy(const char *database, int commits);
