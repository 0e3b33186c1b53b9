#include "tests/fuzz/support/tool.h"

struct tool {
    const char *const *argv;
};

struct tool_result (*tool_answer)(const char *const *argv, struct input input);

struct tool_result tool_result_of(enum tool_end end, struct input output, const char *messages)
{
    const size_t size = end == TOOL_SUCCEEDED ? output.size : 0;
    const struct tool_result result = {
        end, {calloc(size + 1, 1), size}, {(uint8_t *)strdup(messages), strlen(messages)}};

    fuzz_take(&output, result.output.data, size);
    return result;
}

struct tool *tool_create(const struct tool_spec *spec, struct error *err)
{
    struct tool *const tool = malloc(sizeof *tool);

    (void)err;
    tool->argv = spec->argv;
    return tool;
}

void tool_destroy(struct tool *tool)
{
    free(tool);
}

bool tool_run(struct tool *tool, const void *input, size_t size, struct tool_result *out,
              struct error *err)
{
    const struct input given = {input, size};

    (void)err;
    *out = tool_answer ? tool_answer(tool->argv, given) : tool_result_of(TOOL_FAILED, given, "");
    return true;
}

void tool_result_free(struct tool_result *result)
{
    free(result->output.data);
    free(result->messages.data);
    *result = (struct tool_result){0};
}
