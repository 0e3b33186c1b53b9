/* The x87 stack of a draft: constants at the bottom, and above them what the subject uses up. */
#pragma once

#include "daemon/code/forms/draft.h"

/* Sets up the constants. With first, the stack also starts with that place's value on top. */
void x87_begin(struct draft *draft, const struct place *first);

/* Fills the stack, for copies that neither push nor pop. */
void x87_fill(struct draft *draft);

/* Where the constant with the place's value, or zero for NULL, now lies. */
ZydisRegister x87_constant(const struct draft *draft, const struct place *place);

/* Pushes that constant. */
void x87_push(struct draft *draft, const struct place *place);

/* Writes the subject between the pushes that it needs and the pops that clear up after it. If from
 * is on the stack, it is the top before; if to is, it is the top after. Either may be NULL. Returns
 * whether the way from one to the other leads through an exchange. */
bool x87_write_subject(struct draft *draft, const struct place *from, const struct place *to,
                       uint32_t slot);
