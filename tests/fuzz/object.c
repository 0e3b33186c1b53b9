/* ELF objects: the linker, what the daemon reads back from it, and the summary and plans that it
 * makes of that. An input is a letter, the entry's name, a NUL and an object; or "o" and what a
 * subverted linker wrote. */
#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/code/object.h"
#include "tests/fuzz/support/pipeline.h"
#include "tests/fuzz/support/tool.h"

enum { OUTPUT_DESCRIPTOR = 3, MOST_BLOCK_BYTES = 1 << 20, MOST_BLOCKS = 1 << 20 };

/* The linker frees nothing, and ends by exiting. */
static jmp_buf exited;
static bool linking;
static void *blocks[MOST_BLOCKS];
static size_t block_count;

static struct input forged; /* at is NULL if the linker is to run */

int linker_main(void);

_Noreturn void linker_exit(int status)
{
    (void)status;
    longjmp(exited, 1);
}

/* A lower limit than the real one, for speed. */
void *linker_calloc(size_t count, size_t size)
{
    return !size || count > MOST_BLOCK_BYTES / size ? NULL : calloc(count, size);
}

static void note_block(const volatile void *block, size_t size)
{
    (void)size;
    if (linking)
        blocks[block_count++] = (void *)block;
}

static void forget_block(const volatile void *block)
{
    for (size_t i = block_count; linking && i--;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
    }
}

static bool run_linker(void)
{
    if (setjmp(exited))
        return false;
    return linker_main() == EXIT_SUCCESS;
}

static struct tool_result read_output(void)
{
    const size_t size = lseek(OUTPUT_DESCRIPTOR, 0, SEEK_CUR);
    uint8_t *const written = malloc(size);
    struct image image = {.storage = {written, size}};

    EXPECT(pread(OUTPUT_DESCRIPTOR, written, size, 0) == (ssize_t)size, "%m");
    const struct tool_result result =
        tool_result_of(TOOL_SUCCEEDED, (struct input){written, size}, "");

    EXPECT(object_read_linked(&image), "the daemon cannot read what its linker wrote");
    image_free(&image);
    return result;
}

static struct tool_result answer_as_linker(const char *const *argv, struct input input)
{
    FILE *const real_stdin = stdin, *const real_stderr = stderr;
    char message[4096] = "", buffer[BUFSIZ];

    (void)argv;
    if (forged.at)
        return tool_result_of(TOOL_SUCCEEDED, forged, "");
    stdin = fmemopen((void *)input.at, input.size, "r");
    stderr = fmemopen(message, sizeof message - 1, "w");
    setbuf(stdin, buffer);
    setbuf(stderr, NULL);
    lseek(OUTPUT_DESCRIPTOR, 0, SEEK_SET);
    linking = true;
    const bool linked = run_linker();

    linking = false;
    while (block_count)
        free(blocks[--block_count]);
    fclose(stdin);
    fclose(stderr);
    stdin = real_stdin;
    stderr = real_stderr;
    EXPECT(linked || *message, "the linker gave up without a word");
    return linked ? read_output() : tool_result_of(TOOL_FAILED, input, message);
}

void fuzz_prepare(void)
{
    EXPECT(dup2(memfd_create("linked", 0), OUTPUT_DESCRIPTOR) >= 0, "%m");
    __sanitizer_install_malloc_and_free_hooks(note_block, forget_block);
    pipeline_prepare();
    tool_answer = answer_as_linker;
}

void fuzz_one(struct input *input)
{
    const uint8_t letter = fuzz_byte(input);

    forged = letter == 'o' ? *input : (struct input){0};
    char *const symbol = fuzz_text(input, '\0');
    const bool named = !forged.at && *symbol;
    json_t *const job =
        json_pack("{so ss* s[{s{si}}]}", "object",
                  forged.at ? json_string("f0VMRg==") : hex_base64_json(input->at, input->size),
                  "symbol", named ? symbol : NULL, "args", "buffer", "size", 64);

    if (letter % 4 == 0) {
        pipeline_inspect(job);
    } else {
        json_object_set_new(job, "mode", json_string(letter % 2 ? "count" : "cycles"));
        pipeline_execute(job);
    }
    free(symbol);
}
