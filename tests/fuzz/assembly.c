/* Assembly text, annotations and the notation of forms, and all that is read back from GNU as and
 * llvm-mc. An input is a letter, the text, a NUL, a digit for how the program ends, its messages, a
 * NUL, and its output. */
#include <sodium.h>

#include "daemon/code/forms/notation.h"
#include "daemon/history/llvm_names.h"
#include "tests/fuzz/support/pipeline.h"
#include "tests/fuzz/support/tool.h"

static enum tool_end end;
static char *messages;
static struct input output;

static struct tool_result answer(const char *const *argv, struct input input)
{
    if (!strcmp(argv[0], "snipbench-link"))
        return tool_result_of(TOOL_FAILED, output, "");
    EXPECT(!memchr(input.at, '\0', input.size), "a NUL in the input of %s", argv[0]);
    return tool_result_of(end, output, messages);
}

static void fuzz_notation(const char *text)
{
    struct encoding encoding;
    char printed[FORM_TEXT_SIZE], again[FORM_TEXT_SIZE];
    struct error err = {0};
    const enum notation_outcome outcome = notation_parse(text, &encoding, &err);

    fuzz_outcome(outcome != NOTATION_REFUSED, &err);
    notation_is_ambiguous(text);
    if (outcome != NOTATION_FORM)
        return;
    notation_print(&encoding, printed);
    EXPECT(notation_parse(printed, &encoding, &err) == NOTATION_FORM, "%s: %s", printed,
           err.message);
    notation_print(&encoding, again);
    EXPECT(!strcmp(printed, again), "%s came back as %s", printed, again);
}

static void fuzz_llvm_mc(void)
{
    json_t *const snippets = json_pack("[ss]", "90", "480fafc1");
    struct error err;
    struct llvm_names *const names = llvm_names_create(0, "znver4", &err);
    json_t *const described = names ? llvm_names_describe(names, snippets, &err) : NULL;

    EXPECT(!described || json_array_size(described) == json_array_size(snippets), "%zu",
           json_array_size(described));
    json_decref(described);
    llvm_names_destroy(names);
    json_decref(snippets);
}

/* The mark between llvm-mc's snippets is random, and no input could guess it. */
static void fill_with_sevens(void *buffer, size_t size)
{
    memset(buffer, 7, size);
}

void fuzz_prepare(void)
{
    static randombytes_implementation sevens = {.buf = fill_with_sevens};

    randombytes_set_implementation(&sevens);
    pipeline_prepare();
    tool_answer = answer;
}

void fuzz_one(struct input *input)
{
    const uint8_t letter = fuzz_byte(input);
    char *const text = fuzz_text(input, '\0');

    end = fuzz_byte(input) % (TOOL_OUTPUT_TOO_LARGE + 1);
    messages = fuzz_text(input, '\0');
    output = *input;
    /* Only the loader says this, and it does mean that the daemon is broken. */
    if (strstr(messages, "error while loading shared libraries"))
        *messages = '\0';

    if (letter == 'n')
        fuzz_notation(text);
    else if (letter == 'l')
        fuzz_llvm_mc();
    else if (letter == 'f')
        pipeline_inspect(json_pack("{ss}", "instruction", text));
    else if (letter == 'i')
        pipeline_inspect(json_pack("{ss ss ss}", "hex", "90", "init", text, "syntax", "att"));
    else
        pipeline_inspect(json_pack("{ss}", "asm", text));
    free(messages);
    free(text);
}
