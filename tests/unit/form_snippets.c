/* The snippets around every form, those of other CPUs too, judged by decoding them. */
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/chain.h"
#include "daemon/code/forms/copies.h"
#include "daemon/code/forms/enumerate.h"
#include "daemon/measure/facts.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

/* For each register, the most instructions with the subject's mnemonic on any path to its value.
 * The last entry stands for all memory. */
enum { MEMORY = ZYDIS_REGISTER_MAX_VALUE + 1 };

struct trace {
    uint32_t depths[MEMORY + 1];
    uint32_t deepest;
    int32_t x87_height;
    bool repeats_input; /* the subject has one register as two inputs, which may be an idiom */
};

static ZydisRegister whole(ZydisRegister reg)
{
    const ZydisRegister enclosing =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

    return enclosing ? enclosing : reg;
}

static bool is_zeroing_xor(const struct instruction *instruction)
{
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_XOR &&
           instruction->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           instruction->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           instruction->operands[0].reg.value == instruction->operands[1].reg.value;
}

/* Of the old flags, string instructions read only the direction. */
static bool reads_status_flags(const ZydisDecodedInstruction *info)
{
    return info->cpu_flags->tested & 0x8d5 && info->meta.category != ZYDIS_CATEGORY_STRINGOP;
}

static uint32_t depth_of_inputs(const struct trace *trace, const struct instruction *instruction)
{
    uint32_t depth = 0;

    for (uint8_t i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];
        const bool read =
            operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE);

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && read &&
            (operand->reg.value != ZYDIS_REGISTER_RFLAGS || reads_status_flags(&instruction->info)))
            depth = MAX_OF(depth, trace->depths[whole(operand->reg.value)]);
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        depth = MAX_OF(depth, trace->depths[whole(operand->mem.base)]);
        depth = MAX_OF(depth, trace->depths[whole(operand->mem.index)]);
        depth = MAX_OF(depth, read ? trace->depths[MEMORY] : 0);
    }
    return depth;
}

static bool repeats_input(const struct instruction *instruction)
{
    const ZydisDecodedOperand *const operands = instruction->operands;

    for (uint8_t i = 0; i < instruction->info.operand_count_visible; i++)
        for (uint8_t k = 0; k < i; k++)
            if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                operands[k].type == operands[i].type &&
                operands[i].reg.value == operands[k].reg.value &&
                operands[i].actions & operands[k].actions & ZYDIS_OPERAND_ACTION_READ)
                return true;
    return false;
}

static void follow(struct trace *trace, const struct instruction *instruction,
                   ZydisMnemonic mnemonic, bool through_memory)
{
    const ZydisDecodedInstruction *const info = &instruction->info;
    const bool counts = info->mnemonic == mnemonic;
    const uint32_t depth =
        is_zeroing_xor(instruction) ? 0 : depth_of_inputs(trace, instruction) + counts;

    for (uint8_t i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *const operand = &instruction->operands[i];

        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            trace->depths[whole(operand->reg.value)] = depth;
        else if (through_memory)
            trace->depths[MEMORY] = depth;
    }
    if (info->cpu_flags && info->cpu_flags->modified)
        trace->depths[ZYDIS_REGISTER_RFLAGS] = depth;
    trace->deepest = MAX_OF(trace->deepest, depth);
    trace->x87_height += facts_x87_height_change(info);
    trace->repeats_input |= counts && repeats_input(instruction);
}

enum { REPETITIONS = 3 };

/* Frees snippet. */
static struct trace trace_snippet(const struct subject *subject, struct snippet *snippet,
                                  bool through_memory)
{
    struct trace trace = {0};
    struct instruction instruction;

    for (int repetition = 0; repetition < REPETITIONS; repetition++) {
        for (uint32_t offset = 0; offset < snippet->code.size; offset += instruction.length) {
            decode_at(&snippet->code, offset, &instruction);
            if (!instruction.valid)
                ck_abort_msg("a snippet does not decode");
            follow(&trace, &instruction, subject->encoding.decoded.info.mnemonic, through_memory);
        }
    }
    snippet_free(snippet);
    return trace;
}

/* Check writes to a pipe for each assertion that holds, and there are a million. */
#define EXPECT(condition, text, what)                                                              \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s: %s", text, what);                                                    \
    } while (0)

static void check_chains(const struct subject *subject, const char *text)
{
    struct pair pairs[MAX_PAIRS];
    const size_t count = chain_list_pairs(subject, pairs);
    const ZydisMnemonic mnemonic = subject->encoding.decoded.info.mnemonic;

    EXPECT(count < MAX_PAIRS && (!count || chain_has_dependency(subject)), text, "pairs");
    for (const struct pair *pair = pairs; pair < pairs + count; pair++) {
        struct snippet trip;
        struct chain chain;

        if (chain_has_tight_ring(subject, pair)) {
            EXPECT(chain_build(subject, pair, RING_TIGHT, &chain), text, "a tight ring");
            EXPECT(!trace_snippet(subject, &chain.snippet, false).repeats_input ||
                       mnemonic == ZYDIS_MNEMONIC_XOR,
                   text, "one register of a tight ring is two inputs");
        }
        EXPECT(chain_build(subject, pair, RING_WIDE, &chain), text, pair->from->name);
        const struct trace trace =
            trace_snippet(subject, &chain.snippet, pair->to->bank == BANK_MEMORY);
        /* The decoder shows neither merges, nor all pointers that step, nor the stack's turning. */
        if (!pair->from->merged && !pair->to->steps && !subject->uses_x87)
            EXPECT(trace.deepest >= REPETITIONS * chain.steps, text, "a chain is broken");
        EXPECT(!trace.x87_height, text, "the x87 stack drifts");
        EXPECT(!trace.repeats_input || subject->uses_x87 || mnemonic == ZYDIS_MNEMONIC_XOR, text,
               "one register is two inputs");
        for (size_t i = 0; i < pair->way.count; i++) {
            const struct partner *const partner = &pair->way.partners[i];

            if (partner->from == BANK_MEMORY)
                continue;
            EXPECT(partners_build_trip(subject, partner, pair->to, pair->from, &trip), text,
                   "trip");
            EXPECT(!trace_snippet(subject, &trip, false).x87_height, text, "a trip's stack drifts");
        }
    }
}

static void check_copies(const struct subject *subject, const char *text)
{
    const bool broken = copies_need_breakers(subject) || copies_may_chain(subject);
    struct copies copies;

    EXPECT(copies_build(subject, (struct copies_style){broken, false}, &copies), text, "copies");
    const struct trace trace = trace_snippet(subject, &copies.snippet, false);
    EXPECT(subject->uses_x87 || trace.deepest <= REPETITIONS * copies.count / copies.turn, text,
           "the copies form a chain");
    EXPECT(subject->uses_x87 || copies.turn > 1 || trace.deepest <= 2, text,
           "a fixed register forms a chain");
    EXPECT(!trace.x87_height, text, "the x87 stack drifts");
    EXPECT(copies_build(subject, (struct copies_style){2, true}, &copies), text, "breakers");
    snippet_free(&copies.snippet);
}

static void check_form(const char *text, const struct encoding *encoding)
{
    struct subject subject;

    subject_analyse(encoding, &subject);
    check_chains(&subject, text);
    check_copies(&subject, text);
}

START_TEST(every_form_has_true_chains_and_independent_copies)
{
    struct form_list list;
    struct error err;
    size_t checked = 0;

    ck_assert(enumerate_forms(&(struct form_filter){0}, &list, &err));
    for (const struct form *form = list.items; form < list.items + list.count; form++) {
        struct encoding encoding;

        if ((form->skip && form->skip != SKIP_MISSING_EXTENSION) ||
            !strncmp(form->isa_set, "KNC", 3))
            continue;
        EXPECT(notation_parse(form->text, &encoding, &err) == NOTATION_FORM, form->text, "text");
        check_form(form->text, &encoding);
        if (encoding.decoded.info.avx.mask.mode == ZYDIS_MASK_MODE_DISABLED &&
            encoding.decoded.operands[1].encoding == ZYDIS_OPERAND_ENCODING_MASK) {
            ZydisEncoderRequest masked = encoding.request;

            masked.operands[1].reg.value = ZYDIS_REGISTER_K1;
            if (encoding_make(&masked, &encoding))
                check_form(form->text, &encoding);
        }
        checked++;
    }
    ck_assert_uint_gt(checked, 6000);
    free(list.items);
}
END_TEST

/* Users can reach any prefix and addressing mode through the assembler. Building may fail. */
START_TEST(any_instruction_can_be_analysed)
{
    unsigned seed = 11;
    size_t built = 0, tried = 0;

    while (tried < 5000) {
        static const uint8_t starts[] = {0x0f, 0x48, 0x66, 0x67, 0xc4, 0xc5, 0x62, 0x64};
        uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
        struct pair pairs[MAX_PAIRS];
        struct encoding encoding;
        struct subject subject;
        struct copies copies;
        struct chain chain;
        struct form form;

        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)rand_r(&seed);
        if (rand_r(&seed) % 4)
            bytes[0] = starts[(size_t)rand_r(&seed) % sizeof starts];
        if (!encoding_read(&(struct bytes){bytes, sizeof bytes}, &encoding))
            continue;
        form_describe(&encoding, &form);
        if (form.skip == SKIP_CONTROL_FLOW)
            continue;
        tried++;
        subject_analyse(&encoding, &subject);
        for (size_t i = chain_list_pairs(&subject, pairs); i-- > 0;)
            if (chain_build(&subject, &pairs[i], RING_WIDE, &chain))
                snippet_free(&chain.snippet);
        if (copies_build(&subject, (struct copies_style){1, false}, &copies)) {
            snippet_free(&copies.snippet);
            built++;
        }
    }
    ck_assert_uint_gt(built, tried * 98 / 100);
}
END_TEST

START_TEST(a_wide_nop_is_the_one_that_assemblers_write)
{
    struct encoding encoding;
    struct form form;
    struct error err;

    ck_assert(notation_parse("nop m32", &encoding, &err) == NOTATION_FORM);
    form_describe(&encoding, &form);
    ck_assert_str_eq(form.text, "nop m32");
    ck_assert_mem_eq(form.sample, "\x0f\x1f", 2);
    ck_assert_uint_eq(encoding.decoded.info.raw.modrm.reg, 0);
}
END_TEST

START_TEST(tiles_are_configured_before_they_are_used)
{
    struct instruction first;
    struct encoding encoding;
    struct subject subject;
    struct copies copies;
    struct error err;

    ck_assert(notation_parse("tdpbssd tmm, tmm, tmm", &encoding, &err) == NOTATION_FORM);
    subject_analyse(&encoding, &subject);
    ck_assert(copies_build(&subject, (struct copies_style){0}, &copies));
    decode_at(&copies.snippet.init, 0, &first);
    ck_assert_int_eq(first.info.mnemonic, ZYDIS_MNEMONIC_LDTILECFG);
    ck_assert_uint_eq(first.operands[0].mem.disp.value, copies.snippet.memory.regions[0].address);
    ck_assert_uint_eq(copies.snippet.memory.regions[0].fill.data[0], 1);
    ck_assert_uint_eq(copies.turn, 6);
    snippet_free(&copies.snippet);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("form snippets", &tests);

    tcase_add_test(tests, every_form_has_true_chains_and_independent_copies);
    tcase_add_test(tests, any_instruction_can_be_analysed);
    tcase_add_test(tests, a_wide_nop_is_the_one_that_assemblers_write);
    tcase_add_test(tests, tiles_are_configured_before_they_are_used);
    return suite;
}
