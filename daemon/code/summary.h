/* The static description of a job's code. Each returns NULL when out of memory. */
#pragma once

#include "daemon/measure/image.h"

json_t *summary_of_snippet(const struct bytes *code);

/* Covers the object's functions that the entry can reach, or all of them if there is no entry. */
json_t *summary_of_image(const struct image *image, const struct argument_list *arguments);

/* A result's "code" for the image's entry. */
json_t *summary_list_entry(const struct image *image);
