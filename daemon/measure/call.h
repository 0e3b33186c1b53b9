/* A call of a function as a snippet: load the arguments as System V says, and `call`. Pure. */
#pragma once

#include "daemon/measure/image.h"
#include "daemon/measure/plan.h"
#include "daemon/measure/snippet.h"

/* The stack and the buffers lie above 2 GiB. */
#define CALL_STACK_END 0x1000f0000ULL
#define CALL_STACK_BYTES (8ULL << 20)
#define CALL_BUFFERS_ADDRESS 0x200040000ULL

/* Borrows what it points to. */
struct call {
    const struct image *image;
    uint64_t target; /* the address to call: the image's entry, or a stand-in below 2 GiB */
    const struct argument_list *arguments;
    uint8_t x87_results;  /* long doubles that it returns, which must not pile up */
    bool keeps_saved;     /* call_kept_saved has been seen to hold */
    bool bypasses_caches; /* the first call ran an instruction of bypass.h */
};

enum argument_location { IN_GENERAL_REGISTER, IN_VECTOR_REGISTER, ON_STACK };

struct argument_place {
    enum argument_location location;
    uint32_t index; /* of the register, in encoding order; or the offset from rsp on entry */
    uint64_t value; /* a number's bits, or a buffer's address */
};

/* Fills a place for each argument. */
void call_place_arguments(const struct argument_list *arguments,
                          struct argument_place out[LIMIT_ARGUMENTS]);

/* Whether a call left the registers that it must preserve as the snippet had set them. */
bool call_kept_saved(const struct call *call, const struct general_state *after);

struct mapping call_buffer_mapping(const struct buffer *buffer, uint64_t address);

/* Makes the snippet, with mappings for the image, the stack and the buffers. It borrows call. More
 * mappings may be added to it. The caller frees out, also on failure. */
bool call_build_snippet(const struct call *call, const struct job_controls *controls,
                        struct snippet *out, struct error *err);
