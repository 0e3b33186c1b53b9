/* LLVM's names for instructions, from a confined llvm-mc, and for CPUs. For one thread. */
#pragma once

#include "proto/hex.h"

enum { LLVM_OLDEST_VERSION = 14, LLVM_NEWEST_VERSION = 99 };

struct llvm_names;

/* Uses /usr/bin/llvm-mc-VERSION; with version 0, 19 or else the newest that is installed. If it is
 * missing, returns NULL with ERROR_UNSUPPORTED. Borrows cpu, a name of LLVM's. */
struct llvm_names *llvm_names_create(uint32_t version, const char *cpu, struct error *err);

/* The cpu that it was created with, or "x86-64" if this version is older than that. */
const char *llvm_names_known_cpu(const struct llvm_names *names);

/* Accepts NULL. */
void llvm_names_destroy(struct llvm_names *names);

/* Runs llvm-mc once on an array of hex strings. Gives an array with, for each, an array such as
 * ["IMUL64rr RAX RAX RCX"], or null if LLVM does not know all of it. NULL on failure. */
json_t *llvm_names_describe(struct llvm_names *names, const json_t *snippets, struct error *err);

/* For the numbers that CPUID gives; "x86-64" for an unknown CPU. */
const char *llvm_names_cpu(const char *vendor, int64_t family, int64_t model);
