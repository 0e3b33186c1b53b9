/* The text of a form: an instruction with kinds of operands in place of registers and numbers, as
 * in "vaddps zmm{k}, zmm, m512". docs/instructions.md has the grammar. Pure. */
#pragma once

#include "daemon/code/forms/encoding.h"
#include "proto/result.h"

enum notation_outcome {
    NOTATION_FORM,    /* out is a sample of it */
    NOTATION_OTHER,   /* no form, so perhaps an instruction for the assembler */
    NOTATION_REFUSED, /* meant as a form; err holds ERROR_ASSEMBLY */
};

enum notation_outcome notation_parse(const char *text, struct encoding *out, struct error *err);

/* Whether text is read as a form though its every r8 could be the register: "div r8". */
bool notation_is_ambiguous(const char *text);

/* Parsing the text gives the same form again. */
void notation_print(const struct encoding *encoding, char text[FORM_TEXT_SIZE]);

/* The sample of one operand, such as "r64" or "m128", at its position in an instruction. */
bool notation_operand(const char *word, uint8_t position, ZydisEncoderOperand *out);
