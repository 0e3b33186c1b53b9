#include "daemon/measure/image.h"

#include <stdlib.h>

static int by_range(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct image_function *const function = item;

    return address < function->address ? -1 : address - function->address >= function->size;
}

const struct image_function *image_function_at(const struct image *image, uint64_t address)
{
    return bsearch(&address, image->functions, image->function_count, sizeof *image->functions,
                   by_range);
}

static int by_step(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct image_undefined *const undefined = item;

    return address < undefined->address ? -1 : address - undefined->address >= IMAGE_UNDEFINED_STEP;
}

const char *image_undefined_at(const struct image *image, uint64_t address)
{
    const struct image_undefined *const found = bsearch(
        &address, image->undefined, image->undefined_count, sizeof *image->undefined, by_step);

    return found ? found->name : NULL;
}

struct bytes image_code(const struct image *image, const struct image_function *function)
{
    const struct mapping *const code = &image->segments[SEGMENT_CODE];

    return (struct bytes){code->bytes.data + (function->address - code->address), function->size};
}

void image_free(struct image *image)
{
    free(image->functions);
    free(image->relocations);
    free(image->undefined);
    json_decref(image->listing);
    free(image->storage.data);
    *image = (struct image){0};
}
