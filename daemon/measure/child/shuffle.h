/* Moves the snippet's cache lines to other ways of L1D.
 *
 * Two loads can conflict in the cache's banks only if their lines happen to lie in the same way,
 * which on Zen 5 makes them 40% slower in one process of twelve. Left alone, a line stays in its
 * way, and every sample agrees on a value that the next process will not repeat. */
#pragma once

/* In the runner, so that no child pays for the pages. */
void shuffle_prepare(void);

/* Leaves L1D cold. */
void shuffle_cache(void);

/* The next of a fixed sequence; its high bits are the best. */
unsigned shuffle_random(void);
