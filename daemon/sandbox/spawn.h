/* Starts an external program that will see hostile input.
 *
 * The program has no capabilities, none of our environment, and only the four given descriptors.
 * Landlock lets it read only itself and the system's shared libraries, and keeps it away from
 * other processes; seccomp leaves it no network, no signals and no children. It is killed when
 * the thread that started it ends. */
#pragma once

#include <signal.h>

#include "proto/hex.h"

/* The program's descriptors 0 to 3. */
enum { SPAWN_DESCRIPTORS = 4 };

struct spawn_limits {
    uint64_t memory_bytes; /* address space */
    uint64_t file_bytes;   /* of each file that it writes; SIGXFSZ beyond */
    uint32_t cpu_seconds;  /* SIGKILL beyond */
    /* Files that it may hold open beside its descriptors; the loader needs one, for a moment. A
     * program that keeps this many open cannot open another, not even a library. */
    uint32_t open_files;
};

/* The rules for one program, compiled once. Safe from any thread. */
struct spawner;

/* path must outlive the spawner; it is only a name if embedded, which may be empty, holds the
 * program. Where the program is missing or the kernel cannot confine it, returns NULL with
 * ERROR_UNSUPPORTED. */
struct spawner *spawner_create(const char *path, const struct bytes *embedded,
                               const struct spawn_limits *limits, struct error *err);

/* Accepts NULL. */
void spawner_destroy(struct spawner *spawner);

enum spawn_role {
    SPAWN_ORDINARY,
    /* It loads the library at its descriptor 0, and has no limits and no filter yet. So it must be
     * given no input. */
    SPAWN_PROTOTYPE,
};

/* Returns a pidfd for spawn_end, or -1. No copy of the caller's memory is made. */
int spawner_start(const struct spawner *spawner, enum spawn_role role, const char *const argv[],
                  const int descriptors[SPAWN_DESCRIPTORS], struct error *err);

const struct spawn_restraints *spawner_restraints(const struct spawner *spawner);

/* Fills err for a step of the confinement that failed with this errno. Returns false. */
bool spawn_refuse(const char *program, const char *step, int failure, struct error *err);

/* Kills it if need be, waits for it, and closes pidfd. ended may be NULL. */
bool spawn_end(int pidfd, siginfo_t *ended);
