/* From an ELF object to an image. A confined program does the reading and the linking. */
#pragma once

#include "daemon/measure/image.h"

/* Safe from any thread. */
struct linker;

/* On failure returns NULL and fills err. */
struct linker *linker_create(struct error *err);

/* Accepts NULL. */
void linker_destroy(struct linker *linker);

/* symbol names the entry; NULL stands for the object's only global function. Success means that
 * the image can be described; it can be run unless it has a problem. On failure fills err with a
 * job error. The caller frees out, also on failure. */
bool object_link(struct linker *linker, const struct bytes *object, const char *symbol,
                 struct image *out, struct error *err);

/* Fills an image that has only its storage, the linker's output, trusting none of that. */
bool object_read_linked(struct image *image);
