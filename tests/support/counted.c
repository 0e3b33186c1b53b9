#include "tests/support/counted.h"

#include <string.h>
#include <sys/mman.h>

#include "daemon/code/object.h"
#include "tests/support/require.h"
#include "tests/support/stepper.h"

const char *const counted_kernels[] = {
    "sum",        "matrix",    "quicksort", "fibonacci", "interpreter", "threaded", "pointers",
    "tail_calls", "cold_part", "copies",    "checksum",  "records",     "variadic", NULL,
};

json_t *counted_run(struct http *http, const struct object *object, const char *symbol, long size)
{
    char args[32];

    snprintf(args, sizeof args, "int:%ld", size);
    json_t *const request = objects_job(object, symbol, args);
    json_object_set_new(request, "mode", json_string("count"));
    json_t *const job = http_run_job_json(http, request);
    REQUIRE(json_at(job, "result"), "%s: %s", symbol, json_text_at(job, "error.detail"));
    return job;
}

static void link_image(const struct object *object, const char *symbol, struct image *out)
{
    static struct linker *linker;
    const struct bytes bytes = objects_read(object);
    struct error err;

    if (!linker)
        linker = linker_create(&err);
    REQUIRE(linker && object_link(linker, &bytes, symbol, out, &err), "%s", err.message);
    free(bytes.data);
}

static size_t offset_of(const struct image *image, const json_t *instruction)
{
    const struct image_function *function = image->functions;

    while (strcmp(function->name, json_text_at(instruction, "symbol")) != 0)
        REQUIRE(++function < image->functions + image->function_count, "an unknown symbol");
    return function->address - image->segments[SEGMENT_CODE].address +
           (size_t)json_number_at(instruction, "offset");
}

void counted_require_as_stepped(const json_t *job, const struct object *object, const char *symbol,
                                long size)
{
    const size_t span = IMAGE_END_ADDRESS - IMAGE_ADDRESS;
    struct image image = {0};
    const struct mapping *const code = &image.segments[SEGMENT_CODE];
    const json_t *instruction;
    size_t i;

    link_image(object, symbol, &image);
    REQUIRE(mmap((void *)IMAGE_ADDRESS, span, PROT_READ | PROT_WRITE | PROT_EXEC,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED,
            "cannot map the image");
    for (const struct mapping *part = image.segments; part < image.segments + SEGMENT_COUNT; part++)
        memcpy((void *)part->address, part->bytes.data, part->bytes.size);

    struct steps steps = stepper_create((void *)code->address, code->size);
    const uint64_t returned = stepper_call(&steps, (void *)image.entry->address, size);
    json_array_foreach (json_at(job, "result.counts.instructions"), i, instruction)
        stepper_require_same(&steps, offset_of(&image, instruction), instruction);
    REQUIRE(steps.total == json_number_at(job, "result.counts.total") &&
                returned == strtoull(json_text_at(job, "result.returned.rax"), NULL, 16),
            "%s steps through %lu instructions and returns %#lx", symbol, steps.total, returned);
    stepper_free(&steps);
    munmap((void *)IMAGE_ADDRESS, span);
    image_free(&image);
}

uint64_t counted_total_of(const json_t *totals, const char *symbol)
{
    const json_t *function;
    size_t i;

    json_array_foreach (json_at(totals, "functions"), i, function)
        if (strcmp(json_text_at(function, "symbol"), symbol) == 0)
            return (uint64_t)json_number_at(function, "total");
    return 0;
}
