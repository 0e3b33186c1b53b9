/* The number of lanes, against a table and against what this CPU does with a mask. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/measure/count/lanes.h"
#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

static const struct {
    const char *hex, *text;
    unsigned lanes;
} known[] = {
    {"4801d8", "add", 0},
    {"f30f58c1", "addss", 0},
    {"c5f358c2", "vaddsd", 0},
    {"c5f82ec1", "vucomiss", 0},
    {"c4e271b9c2", "vfmadd231ss", 0},
    {"f20f10c1", "movsd", 0},
    {"66480f6ec0", "movq", 0},
    {"660f3a14c001", "pextrb", 0},
    {"660f3a200001", "pinsrb", 0},
    {"f2480f2ac0", "cvtsi2sd", 0},
    {"c5f877", "vzeroupper", 0},
    {"c5f892c8", "kmovw", 0},
    {"62f1760858c2", "vaddss", 0},
    {"62f1760958c2", "vaddss {k1}", 1},
    {"0f58c1", "addps", 4},
    {"660f5800", "addpd", 2},
    {"660ffcc1", "paddb", 16},
    {"660fd4c1", "paddq", 2},
    {"660fd5c1", "pmullw", 8},
    {"660f380000", "pshufb", 16},
    {"660f71d001", "psrlw", 8},
    {"660fefc1", "pxor", 4},
    {"660f5ac1", "cvtpd2ps", 2},
    {"0f14c1", "unpcklps", 4},
    {"f20f1200", "movddup", 2},
    {"0ffcc1", "paddb mm", 8},
    {"0ff7c1", "maskmovq", 8},
    {"660ff7c1", "maskmovdqu", 16},
    {"c5fdd7c0", "vpmovmskb ymm", 32},
    {"c5f5efc2", "vpxor ymm", 8},
    {"c5f5f1c2", "vpsllw ymm, ymm, xmm", 16},
    {"c4e27d1800", "vbroadcastss ymm", 8},
    {"c4e271910490", "vpgatherqd xmm, [xmm]", 2},
    {"c4e2f5900490", "vpgatherdq ymm, [xmm]", 4},
    {"c4e2752e00", "vmaskmovps [], ymm", 8},
    {"62f1744858c2", "vaddps zmm", 16},
    {"62f174585800", "vaddps zmm, {1to16}", 16},
    {"62f27d487ac0", "vpbroadcastb zmm, eax", 64},
};

START_TEST(the_lanes_are_the_elements_of_the_result)
{
    struct bytes code;
    struct instruction instruction;

    ck_assert(hex_parse_bytes(known[_i].hex, &code, &(struct error){0}));
    decode_at(&code, 0, &instruction);
    ck_assert_uint_eq(instruction.length, code.size);
    const unsigned lanes = lanes_of(&instruction).available;
    ck_assert_msg(lanes == known[_i].lanes, "%s has %u lanes", known[_i].text, lanes);
    free(code.data);
}
END_TEST

/* All that an instruction under test reads and writes; rdi points to memory. */
struct machine {
    _Alignas(64) uint8_t memory[256];
    uint8_t vectors[8][64];
    uint64_t masks[8];
};

/* zmm5 indexes memory, and k1 is the mask. */
static void execute(const void *code, struct machine *machine)
{
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"
                     "vmovdqu64 256 + 64 * \\n(%0), %%zmm\\n; kmovq 768 + 8 * \\n(%0), %%k\\n\n"
                     ".endr\n"
                     "mov $-1, %%rbx; sub $128, %%rsp; call *%1; add $128, %%rsp\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"
                     "vmovdqu64 %%zmm\\n, 256 + 64 * \\n(%0); kmovq %%k\\n, 768 + 8 * \\n(%0)\n"
                     ".endr\n"
                     "vzeroupper"
                     :
                     : "D"(machine), "S"(code)
                     : "rbx", "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",
                       "xmm6", "xmm7");
    machine->masks[1] = 0;
}

enum { INPUT_COUNT = 12 };

/* Equal, zero and random operands, so that every comparison is true for some. */
static void make_inputs(struct machine inputs[INPUT_COUNT])
{
    unsigned seed = 1;

    for (int i = 0; i < INPUT_COUNT; i++) {
        uint8_t *const bytes = (uint8_t *)&inputs[i];
        for (size_t k = 0; k < sizeof *inputs; k++)
            bytes[k] = i == 0 ? 0 : i == 1 ? 0xff : i == 2 ? 0x40 : (uint8_t)rand_r(&seed);
        if (i == 3 || i == 4)
            memset(inputs[i].vectors[0], i == 3 ? 0 : 0x3f, 64);
        if (i == 5)
            memset(inputs[i].vectors[0], 0xc0, 64);
        memset(inputs[i].vectors[5], 0, 64);
        memset(inputs[i].masks, 0, sizeof inputs[i].masks);
    }
}

static bool mask_matters(const void *code, const struct machine inputs[INPUT_COUNT], uint64_t mask)
{
    for (int i = 0; i < INPUT_COUNT; i++) {
        struct machine off = inputs[i], on = inputs[i];

        on.masks[1] = mask;
        execute(code, &off);
        execute(code, &on);
        if (memcmp(&off, &on, sizeof off) != 0) /* NOLINT(bugprone-suspicious-memory-comparison) */
            return true;
    }
    return false;
}

/* One of all EVEX encodings with the mask k1, by its number. */
static bool encode(uint32_t number, uint8_t bytes[16], struct instruction *out)
{
    const uint32_t form = number & 1, reg = number >> 1 & 7, prefix = number >> 4 & 3;
    const uint32_t wide = number >> 6 & 1, length = number >> 7 & 3, broadcast = number >> 9 & 1;
    const uint8_t encoding[16] = {0x62,
                                  0xf0 | number >> 18,
                                  wide << 7 | 0x7c | prefix,
                                  length << 5 | broadcast << 4 | 0x09,
                                  number >> 10 & 0xff,
                                  (form ? 0x04 : 0xc3) | reg << 3,
                                  form ? 0x2f : 0};

    memcpy(bytes, encoding, sizeof encoding);
    decode_at(&(struct bytes){bytes, sizeof encoding}, 0, out);
    if (!out->valid || isa_missing_for_instruction(&out->info) || reg == 1 || reg == 5)
        return false;
    /* Without a vector index, rbp would be added to the address. */
    const bool indexed = out->info.meta.category == ZYDIS_CATEGORY_GATHER ||
                         out->info.meta.category == ZYDIS_CATEGORY_SCATTER;
    if (form && !indexed)
        bytes[6] = 0x27;
    if (strstr(ZydisMnemonicGetString(out->info.mnemonic), "fpclass"))
        bytes[out->length - 1] = 0xff;
    bytes[out->length] = 0xc3;
    /* Where reg names a register, one will do. */
    return reg == 2 || out->operands[0].encoding == ZYDIS_OPERAND_ENCODING_NDSNDD;
}

START_TEST(the_mask_has_a_bit_for_each_lane_and_no_more)
{
    uint8_t *const code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static struct machine inputs[INPUT_COUNT];
    unsigned forms = 0, wrong = 0;

    ck_assert_ptr_ne(code, MAP_FAILED);
    make_inputs(inputs);
    for (uint32_t number = 1 << 18; number < 7 << 18; number++) {
        uint8_t bytes[16];
        struct instruction instruction;
        char text[INSTRUCTION_TEXT_SIZE];

        if (!encode(number, bytes, &instruction))
            continue;
        memcpy(code, bytes, sizeof bytes);
        const unsigned lanes = lanes_of(&instruction).available;
        const bool too_many = !lanes || !mask_matters(code, inputs, 1ULL << (lanes - 1));
        forms++;
        if (!too_many && (lanes == 64 || !mask_matters(code, inputs, ~0ULL << lanes)))
            continue;
        decode_format(&(struct bytes){bytes, sizeof bytes}, &instruction, 0, text);
        fprintf(stderr, "%s: %u lanes are too %s\n", text, lanes, too_many ? "many" : "few");
        wrong++;
    }
    ck_assert_uint_gt(forms, 3000);
    ck_assert_msg(!wrong, "%u of %u forms are wrong", wrong, forms);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("lanes", &tests);

    tcase_add_loop_test(tests, the_lanes_are_the_elements_of_the_result, 0, COUNT_OF(known));
    if (isa_missing_extension(ZYDIS_ISA_SET_AVX512BW_128))
        suite_report_skipped("the_mask_has_a_bit_for_each_lane_and_no_more", "no AVX-512");
    else
        tcase_add_test(tests, the_mask_has_a_bit_for_each_lane_and_no_more);
    return suite;
}
