/* Machine code: decoding, analysis, planning, rewriting for mode count, the naming of a fault, and
 * the snippets around one instruction. An input is a choice of job, the child's script, and the
 * code. */
#include "daemon/code/forms/notation.h"
#include "tests/fuzz/support/child.h"
#include "tests/fuzz/support/pipeline.h"
#include "tests/support/quoted_json.h"

enum { SCRIPT_BYTES = 7, MOST_CODE_BYTES = 256 };

/* An instruction job on the form of the first instruction. */
static void fuzz_form(const struct bytes *code)
{
    struct encoding encoding;
    char text[FORM_TEXT_SIZE];

    if (!encoding_read(code, &encoding))
        return;
    notation_print(&encoding, text);
    pipeline_execute(json_pack("{ss}", "instruction", text));
}

void fuzz_prepare(void)
{
    pipeline_prepare();
}

void fuzz_one(struct input *input)
{
    static const char *const jobs[] = {
        "{}",
        "{'mode': 'count'}",
        "{'mode': 'decode'}",
        "{'harness': true, 'unroll': 2, 'code_address': '0x70000', 'repetition': 'min'}",
        "{'memory': [{'address': '0x30000', 'size': 64}], 'registers': {'rsi': '0x30000'}}",
    };
    const size_t choice = fuzz_byte(input) % 8;
    uint8_t script[SCRIPT_BYTES];

    fuzz_take(input, script, sizeof script);
    child_script = (struct input){script, sizeof script};
    input->size = MIN_OF(input->size, MOST_CODE_BYTES);
    const struct bytes code = fuzz_copy(input);
    json_t *const job = quoted_json(jobs[choice % COUNT_OF(jobs)]);

    json_object_set_new(job, "hex", hex_bytes_json(code.data, code.size));
    if (choice < COUNT_OF(jobs))
        pipeline_execute(json_incref(job));
    else if (choice == COUNT_OF(jobs))
        pipeline_inspect(json_incref(job));
    else
        fuzz_form(&code);
    json_decref(job);
    free(code.data);
}
