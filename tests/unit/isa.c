#include "daemon/measure/isa.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/suite.h"

/* A set is there exactly if the kernel lists all of its flags. Left out are those that a kernel
 * may hide from the list although CPUID has them, such as rdseed and rtm. */
static const struct {
    ZydisISASet set;
    const char *flags[2];
} kernel_flags[] = {
#define ROW(set, ...)                                                                              \
    {                                                                                              \
        ZYDIS_ISA_SET_##set,                                                                       \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
    ROW(ADOX_ADCX, "adx"),
    ROW(AES, "aes"),
    ROW(AMD3DNOW, "3dnow"),
    ROW(AMX_BF16, "amx_bf16"),
    ROW(AMX_INT8, "amx_int8"),
    ROW(AMX_TILE, "amx_tile"),
    ROW(AVX, "avx"),
    ROW(AVX2, "avx2"),
    ROW(AVX512BW_128, "avx512bw", "avx512vl"),
    ROW(AVX512CD_512, "avx512cd"),
    ROW(AVX512DQ_KOP, "avx512dq"),
    ROW(AVX512ER_512, "avx512er"),
    ROW(AVX512F_256, "avx512f", "avx512vl"),
    ROW(AVX512F_512, "avx512f"),
    ROW(AVX512PF_512, "avx512pf"),
    ROW(AVX512_4FMAPS_512, "avx512_4fmaps"),
    ROW(AVX512_4VNNIW_512, "avx512_4vnniw"),
    ROW(AVX512_BF16_512, "avx512_bf16"),
    ROW(AVX512_BITALG_512, "avx512_bitalg"),
    ROW(AVX512_FP16_512, "avx512_fp16"),
    ROW(AVX512_GFNI_512, "gfni", "avx512f"),
    ROW(AVX512_IFMA_512, "avx512ifma"),
    ROW(AVX512_VAES_512, "vaes", "avx512f"),
    ROW(AVX512_VBMI2_512, "avx512_vbmi2"),
    ROW(AVX512_VBMI_512, "avx512vbmi"),
    ROW(AVX512_VNNI_512, "avx512_vnni"),
    ROW(AVX512_VP2INTERSECT_512, "avx512_vp2intersect"),
    ROW(AVX512_VPCLMULQDQ_512, "vpclmulqdq", "avx512f"),
    ROW(AVX512_VPOPCNTDQ_512, "avx512_vpopcntdq"),
    ROW(AVX_VNNI, "avx_vnni"),
    ROW(BMI1, "bmi1"),
    ROW(BMI2, "bmi2"),
    ROW(CLFLUSHOPT, "clflushopt"),
    ROW(CLWB, "clwb"),
    ROW(CLZERO, "clzero"),
    ROW(CMPXCHG16B, "cx16"),
    ROW(F16C, "f16c"),
    ROW(FMA, "fma"),
    ROW(FMA4, "fma4"),
    ROW(GFNI, "gfni"),
    ROW(LAHF, "lahf_lm"),
    ROW(LZCNT, "abm"),
    ROW(MONITORX, "mwaitx"),
    ROW(MOVBE, "movbe"),
    ROW(MOVDIR, "movdiri", "movdir64b"),
    ROW(PADLOCK_ACE, "ace_en"),
    ROW(PCLMULQDQ, "pclmulqdq"),
    ROW(PKU, "ospke"),
    ROW(POPCNT, "popcnt"),
    ROW(RDPID, "rdpid"),
    ROW(RDPRU, "rdpru"),
    ROW(RDTSCP, "rdtscp"),
    ROW(RDWRFSGS, "fsgsbase"),
    ROW(SERIALIZE, "serialize"),
    ROW(SHA, "sha_ni"),
    ROW(SSE3, "pni"),
    ROW(SSE4, "sse4_1"),
    ROW(SSE42, "sse4_2"),
    ROW(SSE4A, "sse4a"),
    ROW(SSSE3, "ssse3"),
    ROW(TBM, "tbm"),
    ROW(WAITPKG, "waitpkg"),
    ROW(XOP, "xop"),
    ROW(XSAVE, "xsave"),
    ROW(XSAVEC, "xsavec"),
    ROW(XSAVEOPT, "xsaveopt"),
};

static bool kernel_lists(const char *flag)
{
    FILE *const cpuinfo = fopen("/proc/cpuinfo", "r");
    char line[8192];
    bool found = false;

    ck_assert_ptr_nonnull(cpuinfo);
    while (fgets(line, sizeof line, cpuinfo) && strncmp(line, "flags", 5) != 0)
        continue;
    fclose(cpuinfo);
    for (char *rest = line, *word; (word = strsep(&rest, " \n"));)
        found |= strcmp(word, flag) == 0;
    return found;
}

START_TEST(agrees_with_the_kernel)
{
    for (size_t i = 0; i < COUNT_OF(kernel_flags); i++) {
        const char *const *const flags = kernel_flags[i].flags;
        const bool listed = kernel_lists(flags[0]) && (!flags[1] || kernel_lists(flags[1]));

        ck_assert_msg(listed == !isa_missing_extension(kernel_flags[i].set), "%s: listed is %d",
                      ZydisISASetGetString(kernel_flags[i].set), listed);
    }
}

/* A set without a row is answered with Zydis's own string. */
START_TEST(every_set_is_mapped)
{
    for (ZydisISASet set = 0; set <= ZYDIS_ISA_SET_MAX_VALUE; set++)
        ck_assert_msg(isa_missing_extension(set) != ZydisISASetGetString(set), "%s has no row",
                      ZydisISASetGetString(set));
}

static const char *missing_for(const char *code)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ck_assert(ZYAN_SUCCESS(
        ZydisDecoderDecodeInstruction(&decoder, NULL, code, strlen(code), &instruction)));
    return isa_missing_for_instruction(&instruction);
}

START_TEST(hints_run_everywhere)
{
    ck_assert_ptr_null(missing_for("\xf3\x0f\x1e\xfa"));     /* endbr64 */
    ck_assert_ptr_null(missing_for("\xf3\x48\x0f\x1e\xc8")); /* rdsspq rax */
    ck_assert_ptr_null(missing_for("\x0f\x1c\x01"));         /* cldemote [rcx] */
    ck_assert_ptr_null(missing_for("\x0f\x0d\x08"));         /* prefetchw [rax] */
    ck_assert_ptr_null(missing_for("\xf3\x0f\x1a\xc0"));     /* bndcl bnd0, rax */
}

START_TEST(names_what_is_missing)
{
    ck_assert_str_eq(missing_for("\xf3\x48\x0f\xae\xe8"), "CET shadow stack"); /* incsspq rax */
    ck_assert_str_eq(isa_missing_extension(ZYDIS_ISA_SET_KNCE), "Knights Corner");
    if (!kernel_lists("avx512er"))
        ck_assert_str_eq(missing_for("\x62\xf2\x7d\x48\xc8\xc1"), "AVX512ER"); /* vexp2ps */
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("isa", &tests);

    tcase_add_test(tests, agrees_with_the_kernel);
    tcase_add_test(tests, every_set_is_mapped);
    tcase_add_test(tests, hints_run_everywhere);
    tcase_add_test(tests, names_what_is_missing);
    return suite;
}
