#include "daemon/code/source.h"

#include <string.h>

#include "daemon/code/annotations.h"
#include "daemon/code/assembler.h"
#include "daemon/code/dialect.h"

static bool copy_fields(const struct job *job, struct snippet *out, struct error *err)
{
    *out = (struct snippet){.fixed_memory = job->has_memory, .controls = job->controls};
    for (size_t i = 0; i < job->registers.count; i++)
        if (!registers_put(&out->registers, &job->registers.items[i]))
            return error_out_of_memory(err);
    for (size_t i = 0; i < job->memory.count; i++)
        if (!memory_map_add(&out->memory, &job->memory.regions[i], err))
            return false;
    return true;
}

static bool take_hex(const struct job *job, struct bytes *out, struct error *err)
{
    if (job->code.size > LIMIT_CODE_BYTES)
        return error_set(err, ERROR_LIMIT_EXCEEDED, "hex holds %zu bytes; the limit is %d MiB",
                         job->code.size, LIMIT_CODE_BYTES >> 20);
    if (job->code.size)
        return bytes_copy(out, job->code.data, job->code.size) || error_out_of_memory(err);
    if (hex_parse_bytes(job->text, out, err))
        return text_error(err, 1, "hex is empty; give at least one instruction, such as \"90\"");
    return err->code == ERROR_INVALID && text_error(err, err->line, "hex: %s", err->message);
}

/* The caller frees out either way. */
static bool split(const char *source, struct text *out, struct error *err)
{
    *out = (struct text){0};
    if (strlen(source) > LIMIT_SOURCE_BYTES)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "the text is longer than %d MiB; shorten it with .rept, or send hex",
                         LIMIT_SOURCE_BYTES >> 20);
    return text_split(source, out, err);
}

static void mention_line_breaks(const struct text *text, struct error *err)
{
    if (err->code == ERROR_ASSEMBLY && text->maybe_joined)
        text_error(
            err, err->line,
            "%s (if this was a file: curl -d removes its line breaks, --data-binary keeps them)",
            err->message);
}

static bool take_asm(struct assembler *assembler, const struct job *job, struct snippet *out,
                     struct error *err)
{
    struct text text;
    const bool ok = split(job->text, &text, err) && annotations_apply(&text, out, err) &&
                    assembler_run(assembler, &text, job->syntax, &out->code, err) &&
                    (out->code.size ||
                     text_error(err, 1, "the text is empty of instructions; give at least one"));

    if (!ok)
        mention_line_breaks(&text, err);
    text_free(&text);
    return ok;
}

static bool take_init(struct assembler *assembler, const struct job *job, struct bytes *out,
                      struct error *err)
{
    struct text text;
    const bool ok = split(job->init, &text, err) &&
                    annotations_refuse(&text, "move it to asm", err) &&
                    assembler_run(assembler, &text, job->syntax, out, err);

    text_free(&text);
    if (!ok)
        error_prefix(err, "in init: ");
    return ok;
}

bool source_build_snippet(struct assembler *assembler, const struct job *job, struct snippet *out,
                          struct error *err)
{
    const bool ok = copy_fields(job, out, err) &&
                    (job->source == SOURCE_HEX ? take_hex(job, &out->code, err)
                                               : take_asm(assembler, job, out, err)) &&
                    (!job->init || take_init(assembler, job, &out->init, err));

    if (!ok)
        snippet_free(out);
    return ok;
}

static bool take_function(struct assembler *assembler, const struct job *job,
                          const struct text *text, struct job *out, struct error *err)
{
    if (!job_as_function(job, out, err))
        return text_error(err, 0, "%s (the text defines a global function)", err->message);
    if (!text_find_token(text, ".type") && !dialect_exports(text))
        return text_error(err, 1,
                          "the text defines no function for symbol or args; start one with "
                          "\".globl f\" and \"f:\"");
    return annotations_refuse(text, "a function starts from its args alone", err) &&
           assembler_make_object(assembler, text, job->syntax, &out->object, err);
}

bool source_find_function(struct assembler *assembler, const struct job *job, struct job *out,
                          struct error *err)
{
    struct text text;

    *out = (struct job){0};
    if (job->source != SOURCE_ASM)
        return true;
    const bool ok =
        split(job->text, &text, err) && (!(job->arg_sets || dialect_defines_function(&text)) ||
                                         take_function(assembler, job, &text, out, err));
    if (!ok)
        mention_line_breaks(&text, err);
    text_free(&text);
    return ok;
}
