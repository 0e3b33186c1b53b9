/* The child's report, which a snippet can overwrite. An input is a choice of job, and the script of
 * its children. */
#include "tests/fuzz/support/child.h"
#include "tests/fuzz/support/pipeline.h"
#include "tests/fuzz/support/tool.h"
#include "tests/support/quoted_json.h"

EMBED_FILE(linked, BUILD_DIR "/fuzz/made/linked");

/* add [rsi], rax; jz +0; div rcx; addps xmm0, [rip]; fsqrt */
#define SNIPPET "'hex': '480106 7400 48f7f1 0f580500000000 d9fa'"
#define CALL "'object': 'f0VMRg==', "
#define ARGUMENTS "[{'buffer': {'size': 64, 'random': 'int32'}}, {'int': 7}, {'double': 1.5}]"

static struct tool_result answer_as_linker(const char *const *argv, struct input input)
{
    (void)argv;
    (void)input;
    return tool_result_of(TOOL_SUCCEEDED,
                          (struct input){(const uint8_t *)linked, linked_end - linked}, "");
}

void fuzz_prepare(void)
{
    pipeline_prepare();
    tool_answer = answer_as_linker;
}

void fuzz_one(struct input *input)
{
    static const char *const jobs[] = {
        "{" SNIPPET "}",
        "{" SNIPPET ", 'mode': 'count'}",
        "{" SNIPPET ", 'harness': true, 'raw_samples': true, 'unroll': 2, 'samples': 3}",
        "{" SNIPPET ", 'repetition': 'min', 'aggregate': 'mean', 'precision': 0.01}",
        "{" SNIPPET ", 'counters': ['page-faults', 'instructions'], 'aggregate': 'min'}",
        "{'hex': '488b00 0f05', 'memory': [{'address': '0x30000', 'size': 4096}]}",
        "{'instruction': 'add r64, m64'}",
        "{" CALL "'args': " ARGUMENTS "}",
        "{" CALL "'args': [], 'harness': true}",
        "{" CALL "'mode': 'count', 'arg_sets': [" ARGUMENTS ", []]}",
    };
    json_t *const job = quoted_json(jobs[fuzz_byte(input) % COUNT_OF(jobs)]);

    child_script = *input;
    pipeline_execute(job);
}
