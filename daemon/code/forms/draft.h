/* A snippet that is being written around the subject. Pure. The first failure sticks: later calls
 * do no harm, and draft_finish reports it. */
#pragma once

#include "daemon/code/forms/subject.h"
#include "daemon/measure/snippet.h"

enum { DRAFT_CAPACITY = 4096 };

struct draft {
    const struct subject *subject;
    struct snippet snippet;
    uint8_t code[DRAFT_CAPACITY];
    size_t size;
    uint32_t taken[BANK_COUNT]; /* a bit for each register */
    /* The indexes of registers: of each place in the next copy of the subject; of those that keep
     * each place's value; and of two more general ones. All but the first are -1 until needed. */
    int registers[MAX_PLACES], constants[MAX_PLACES], scratch, go_between;
    int x87_depth; /* entries above the constants on the x87 stack */
    bool failed;
};

/* Fixed places get their registers and values; the others wait for draft_take. */
void draft_begin(struct draft *draft, const struct subject *subject);

/* Moves the snippet to out, or returns false and leaves nothing to free. */
bool draft_finish(struct draft *draft, struct snippet *out);

/* A register that is not in use, starting at the place's value, or at any if place is NULL. */
int draft_take(struct draft *draft, enum bank bank, const struct place *place);

/* How many more draft_take can give for this place. */
int draft_room(const struct draft *draft, const struct place *place);

/* Whether the place needs a register from draft_take. */
bool draft_is_free(const struct place *place);

/* The entry of registers for this place. */
int *draft_register(struct draft *draft, const struct place *place);

/* A register that always holds the place's value. */
int draft_constant(struct draft *draft, const struct place *place);

/* A general register that depends on no result. */
ZydisRegister draft_scratch(struct draft *draft, ZydisRegisterClass class);

/* A general register for a result on its way from one partner to the next. */
int draft_go_between(struct draft *draft);

/* Sets a register's starting value. */
void draft_start_with(struct draft *draft, enum register_class class, int index, size_t size,
                      const uint8_t *value);

/* Whether vector instructions must be SSE, which is slow to mix with AVX. */
bool draft_is_legacy(const struct draft *draft);

/* Appends an instruction of registers alone; the list ends with ZYDIS_REGISTER_NONE. */
void draft_write(struct draft *draft, ZydisMnemonic mnemonic, const ZydisRegister *registers);
#define DRAFT_WRITE(draft, mnemonic, ...)                                                          \
    draft_write(draft, mnemonic, (const ZydisRegister[]){__VA_ARGS__, ZYDIS_REGISTER_NONE})

/* Appends the subject on draft->registers. If it updates memory, each slot is another
 * element of that. */
void draft_write_subject(struct draft *draft, uint32_t slot);

/* Appends a load of the first bytes of a slot, through another base register than the subject's,
 * so that the core cannot tell from the names that it is the same memory. to may be none. */
void draft_write_load(struct draft *draft, ZydisMnemonic mnemonic, ZydisRegister to, uint16_t bytes,
                      int base, uint32_t slot);

/* Appends a breaker: it gives the place's register its value again, from no earlier result. */
void draft_write_breaker(struct draft *draft, const struct place *place);
