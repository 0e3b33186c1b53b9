#include "daemon/measure/isa.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/auxv.h>

#include "proto/macros.h"

/* Where a feature's bit is found. CPUID words are named by leaf, subleaf and register. */
enum word {
    WORD_NEVER, /* all zero */
    WORD_1_ECX,
    WORD_7_EBX,
    WORD_7_ECX,
    WORD_7_EDX,
    WORD_7_1_EAX,
    WORD_D_1_EAX,
    WORD_14_EBX,
    WORD_19_EBX,
    WORD_X1_ECX,
    WORD_X1_EDX,
    WORD_X8_EBX,
    WORD_X1F_EAX,
    WORD_VIA_EDX,
    WORD_HWCAP2,
    WORD_COUNT,
};

/* Register state that the kernel must have enabled in XCR0. */
#define STATE_SSE 0x2ULL
#define STATE_AVX 0x6ULL
#define STATE_AVX512 0xe6ULL
#define STATE_AMX 0x60000ULL
#define STATE_LWP (1ULL << 62)

struct feature {
    const char *name;
    enum word word;
    uint8_t bit;
    uint64_t state;
};

/* clang-format off */
#define FEATURE(id, ...) static const struct feature id = {__VA_ARGS__}
FEATURE(sse3,        "SSE3",                WORD_1_ECX,    0, 0);
FEATURE(pclmulqdq,   "PCLMULQDQ",           WORD_1_ECX,    1, 0);
FEATURE(monitor,     "MONITOR",             WORD_1_ECX,    3, 0);
FEATURE(vmx,         "VMX",                 WORD_1_ECX,    5, 0);
FEATURE(smx,         "SMX",                 WORD_1_ECX,    6, 0);
FEATURE(ssse3,       "SSSE3",               WORD_1_ECX,    9, 0);
FEATURE(fma3,        "FMA",                 WORD_1_ECX,   12, STATE_AVX);
FEATURE(cx16,        "CMPXCHG16B",          WORD_1_ECX,   13, 0);
FEATURE(sse41,       "SSE4.1",              WORD_1_ECX,   19, 0);
FEATURE(sse42,       "SSE4.2",              WORD_1_ECX,   20, 0);
FEATURE(movbe,       "MOVBE",               WORD_1_ECX,   22, 0);
FEATURE(popcnt,      "POPCNT",              WORD_1_ECX,   23, 0);
FEATURE(aes,         "AES-NI",              WORD_1_ECX,   25, 0);
FEATURE(xsave,       "XSAVE",               WORD_1_ECX,   27, 0); /* OSXSAVE */
FEATURE(avx,         "AVX",                 WORD_1_ECX,   28, STATE_AVX);
FEATURE(f16c,        "F16C",                WORD_1_ECX,   29, STATE_AVX);
FEATURE(rdrand,      "RDRAND",              WORD_1_ECX,   30, 0);
FEATURE(sgx,         "SGX",                 WORD_7_EBX,    2, 0);
FEATURE(bmi1,        "BMI1",                WORD_7_EBX,    3, 0);
FEATURE(avx2,        "AVX2",                WORD_7_EBX,    5, STATE_AVX);
FEATURE(bmi2,        "BMI2",                WORD_7_EBX,    8, 0);
FEATURE(invpcid,     "INVPCID",             WORD_7_EBX,   10, 0);
FEATURE(rtm,         "RTM",                 WORD_7_EBX,   11, 0);
FEATURE(avx512f,     "AVX512F",             WORD_7_EBX,   16, STATE_AVX512);
FEATURE(avx512dq,    "AVX512DQ",            WORD_7_EBX,   17, STATE_AVX512);
FEATURE(rdseed,      "RDSEED",              WORD_7_EBX,   18, 0);
FEATURE(adx,         "ADX",                 WORD_7_EBX,   19, 0);
FEATURE(smap,        "SMAP",                WORD_7_EBX,   20, 0);
FEATURE(ifma,        "AVX512-IFMA",         WORD_7_EBX,   21, STATE_AVX512);
FEATURE(clflushopt,  "CLFLUSHOPT",          WORD_7_EBX,   23, 0);
FEATURE(clwb,        "CLWB",                WORD_7_EBX,   24, 0);
FEATURE(avx512pf,    "AVX512PF",            WORD_7_EBX,   26, STATE_AVX512);
FEATURE(avx512er,    "AVX512ER",            WORD_7_EBX,   27, STATE_AVX512);
FEATURE(avx512cd,    "AVX512CD",            WORD_7_EBX,   28, STATE_AVX512);
FEATURE(sha,         "SHA",                 WORD_7_EBX,   29, 0);
FEATURE(avx512bw,    "AVX512BW",            WORD_7_EBX,   30, STATE_AVX512);
FEATURE(avx512vl,    "AVX512VL",            WORD_7_EBX,   31, STATE_AVX512);
FEATURE(vbmi,        "AVX512-VBMI",         WORD_7_ECX,    1, STATE_AVX512);
FEATURE(pku,         "PKU",                 WORD_7_ECX,    4, 0); /* OSPKE */
FEATURE(waitpkg,     "WAITPKG",             WORD_7_ECX,    5, 0);
FEATURE(vbmi2,       "AVX512-VBMI2",        WORD_7_ECX,    6, STATE_AVX512);
FEATURE(gfni,        "GFNI",                WORD_7_ECX,    8, 0);
FEATURE(vaes,        "VAES",                WORD_7_ECX,    9, STATE_AVX);
FEATURE(vpclmulqdq,  "VPCLMULQDQ",          WORD_7_ECX,   10, STATE_AVX);
FEATURE(vnni,        "AVX512-VNNI",         WORD_7_ECX,   11, STATE_AVX512);
FEATURE(bitalg,      "AVX512-BITALG",       WORD_7_ECX,   12, STATE_AVX512);
FEATURE(vpopcntdq,   "AVX512-VPOPCNTDQ",    WORD_7_ECX,   14, STATE_AVX512);
FEATURE(rdpid,       "RDPID",               WORD_7_ECX,   22, 0);
FEATURE(movdiri,     "MOVDIRI",             WORD_7_ECX,   27, 0);
FEATURE(movdir64b,   "MOVDIR64B",           WORD_7_ECX,   28, 0);
FEATURE(enqcmd,      "ENQCMD",              WORD_7_ECX,   29, 0);
FEATURE(vnniw,       "AVX512-4VNNIW",       WORD_7_EDX,    2, STATE_AVX512);
FEATURE(fmaps,       "AVX512-4FMAPS",       WORD_7_EDX,    3, STATE_AVX512);
FEATURE(intersect,   "AVX512-VP2INTERSECT", WORD_7_EDX,    8, STATE_AVX512);
FEATURE(serialize,   "SERIALIZE",           WORD_7_EDX,   14, 0);
FEATURE(tsxldtrk,    "TSXLDTRK",            WORD_7_EDX,   16, 0);
FEATURE(pconfig,     "PCONFIG",             WORD_7_EDX,   18, 0);
FEATURE(amx_bf16,    "AMX-BF16",            WORD_7_EDX,   22, STATE_AMX);
FEATURE(fp16,        "AVX512-FP16",         WORD_7_EDX,   23, STATE_AVX512);
FEATURE(amx_tile,    "AMX-TILE",            WORD_7_EDX,   24, STATE_AMX);
FEATURE(amx_int8,    "AMX-INT8",            WORD_7_EDX,   25, STATE_AMX);
FEATURE(avx_vnni,    "AVX-VNNI",            WORD_7_1_EAX,  4, STATE_AVX);
FEATURE(bf16,        "AVX512-BF16",         WORD_7_1_EAX,  5, STATE_AVX512);
FEATURE(hreset,      "HRESET",              WORD_7_1_EAX, 22, 0);
FEATURE(xsaveopt,    "XSAVEOPT",            WORD_D_1_EAX,  0, STATE_SSE);
FEATURE(xsavec,      "XSAVEC",              WORD_D_1_EAX,  1, STATE_SSE);
FEATURE(xsaves,      "XSAVES",              WORD_D_1_EAX,  3, STATE_SSE);
FEATURE(ptwrite,     "PTWRITE",             WORD_14_EBX,   4, 0);
FEATURE(aeskle,      "Key Locker",          WORD_19_EBX,   0, 0); /* set once enabled */
FEATURE(wide_kl,     "Wide Key Locker",     WORD_19_EBX,   2, 0);
FEATURE(lahf,        "LAHF-SAHF",           WORD_X1_ECX,   0, 0);
FEATURE(svm,         "SVM",                 WORD_X1_ECX,   2, 0);
FEATURE(lzcnt,       "LZCNT",               WORD_X1_ECX,   5, 0);
FEATURE(sse4a,       "SSE4A",               WORD_X1_ECX,   6, 0);
FEATURE(xop,         "XOP",                 WORD_X1_ECX,  11, STATE_AVX);
FEATURE(lwp,         "LWP",                 WORD_X1_ECX,  15, STATE_LWP);
FEATURE(fma4,        "FMA4",                WORD_X1_ECX,  16, STATE_AVX);
FEATURE(tbm,         "TBM",                 WORD_X1_ECX,  21, 0);
FEATURE(monitorx,    "MONITORX",            WORD_X1_ECX,  29, 0);
FEATURE(rdtscp,      "RDTSCP",              WORD_X1_EDX,  27, 0);
FEATURE(amd3dnow,    "3DNow!",              WORD_X1_EDX,  31, 0);
FEATURE(clzero,      "CLZERO",              WORD_X8_EBX,   0, 0);
FEATURE(invlpgb,     "INVLPGB",             WORD_X8_EBX,   3, 0);
FEATURE(rdpru,       "RDPRU",               WORD_X8_EBX,   4, 0);
FEATURE(mcommit,     "MCOMMIT",             WORD_X8_EBX,   8, 0);
FEATURE(snp,         "SEV-SNP",             WORD_X1F_EAX,  4, 0);
FEATURE(padlock_rng, "PadLock RNG",         WORD_VIA_EDX,  3, 0);
FEATURE(padlock_ace, "PadLock ACE",         WORD_VIA_EDX,  7, 0);
FEATURE(padlock_phe, "PadLock PHE",         WORD_VIA_EDX, 11, 0);
FEATURE(padlock_pmm, "PadLock PMM",         WORD_VIA_EDX, 13, 0);
FEATURE(fsgsbase,    "FSGSBASE",            WORD_HWCAP2, __builtin_ctz(HWCAP2_FSGSBASE), 0);
/* No Linux process can use these, whatever CPUID says. */
FEATURE(knc,         "Knights Corner",      WORD_NEVER,    0, 0);
FEATURE(tdx,         "TDX",                 WORD_NEVER,    0, 0);
FEATURE(uintr,       "UINTR",               WORD_NEVER,    0, 0);
/* clang-format on */

struct requirement {
    bool mapped;
    const struct feature *features[ISA_MAX_EXTENSIONS];
};

#define BASE(set) [ZYDIS_ISA_SET_##set] = {true, {NULL}}
#define NEEDS(set, ...) [ZYDIS_ISA_SET_##set] = {true, {__VA_ARGS__}}
#define ALL_WIDTHS(set, feature)                                                                   \
    NEEDS(set##_128, feature, &avx512f, &avx512vl),                                                \
        NEEDS(set##_256, feature, &avx512f, &avx512vl), NEEDS(set##_512, feature, &avx512f)

static const struct requirement requirements[ZYDIS_ISA_SET_MAX_VALUE + 1] = {
    /* Every x86-64 CPU has these. */
    BASE(INVALID),
    BASE(AMD),
    BASE(CLFSH),
    BASE(CMOV),
    BASE(FAT_NOP),
    BASE(FCMOV),
    BASE(FXSAVE),
    BASE(FXSAVE64),
    BASE(I186),
    BASE(I286PROTECTED),
    BASE(I286REAL),
    BASE(I386),
    BASE(I486),
    BASE(I486REAL),
    BASE(I86),
    BASE(LONGMODE),
    BASE(PAUSE),
    BASE(PENTIUMMMX),
    BASE(PENTIUMREAL),
    BASE(PPRO),
    BASE(RDPMC),
    BASE(SSE),
    BASE(SSE2),
    BASE(SSE2MMX),
    BASE(SSEMXCSR),
    BASE(SSE_PREFETCH),
    BASE(X87),

    /* Hints, which run as NOPs where they are not implemented. For CET that holds of the
     * instructions that compilers emit, endbr64 and rdssp. */
    BASE(CET),
    BASE(CLDEMOTE),
    BASE(MPX),
    BASE(PREFETCHWT1),
    BASE(PREFETCH_NOP),

    NEEDS(ADOX_ADCX, &adx),
    NEEDS(AES, &aes),
    NEEDS(AMD3DNOW, &amd3dnow),
    NEEDS(AMD_INVLPGB, &invlpgb),
    NEEDS(AMX_BF16, &amx_bf16),
    NEEDS(AMX_INT8, &amx_int8),
    NEEDS(AMX_TILE, &amx_tile),
    NEEDS(AVX, &avx),
    NEEDS(AVX2, &avx2),
    NEEDS(AVX2GATHER, &avx2),
    NEEDS(AVXAES, &aes, &avx),
    NEEDS(AVX_GFNI, &gfni, &avx),
    NEEDS(AVX_VNNI, &avx_vnni),
    NEEDS(BMI1, &bmi1),
    NEEDS(BMI2, &bmi2),
    NEEDS(CLFLUSHOPT, &clflushopt),
    NEEDS(CLWB, &clwb),
    NEEDS(CLZERO, &clzero),
    NEEDS(CMPXCHG16B, &cx16),
    NEEDS(ENQCMD, &enqcmd),
    NEEDS(F16C, &f16c),
    NEEDS(FMA, &fma3),
    NEEDS(FMA4, &fma4),
    NEEDS(GFNI, &gfni),
    NEEDS(HRESET, &hreset),
    NEEDS(INVPCID, &invpcid),
    NEEDS(KEYLOCKER, &aeskle),
    NEEDS(KEYLOCKER_WIDE, &aeskle, &wide_kl),
    NEEDS(KNCE, &knc),
    NEEDS(KNCJKBR, &knc),
    NEEDS(KNCSTREAM, &knc),
    NEEDS(KNCV, &knc),
    NEEDS(KNC_MISC, &knc),
    NEEDS(KNC_PF_HINT, &knc),
    NEEDS(LAHF, &lahf),
    NEEDS(LWP, &lwp),
    NEEDS(LZCNT, &lzcnt),
    NEEDS(MCOMMIT, &mcommit),
    NEEDS(MONITOR, &monitor),
    NEEDS(MONITORX, &monitorx),
    NEEDS(MOVBE, &movbe),
    NEEDS(MOVDIR, &movdiri, &movdir64b),
    NEEDS(PADLOCK_ACE, &padlock_ace),
    NEEDS(PADLOCK_PHE, &padlock_phe),
    NEEDS(PADLOCK_PMM, &padlock_pmm),
    NEEDS(PADLOCK_RNG, &padlock_rng),
    NEEDS(PCLMULQDQ, &pclmulqdq),
    NEEDS(PCONFIG, &pconfig),
    NEEDS(PKU, &pku),
    NEEDS(POPCNT, &popcnt),
    NEEDS(PT, &ptwrite),
    NEEDS(RDPID, &rdpid),
    NEEDS(RDPRU, &rdpru),
    NEEDS(RDRAND, &rdrand),
    NEEDS(RDSEED, &rdseed),
    NEEDS(RDTSCP, &rdtscp),
    NEEDS(RDWRFSGS, &fsgsbase),
    NEEDS(RTM, &rtm),
    NEEDS(SERIALIZE, &serialize),
    NEEDS(SGX, &sgx),
    NEEDS(SGX_ENCLV, &sgx),
    NEEDS(SHA, &sha),
    NEEDS(SMAP, &smap),
    NEEDS(SMX, &smx),
    NEEDS(SNP, &snp),
    NEEDS(SSE3, &sse3),
    NEEDS(SSE3X87, &sse3),
    NEEDS(SSE4, &sse41),
    NEEDS(SSE42, &sse42),
    NEEDS(SSE4A, &sse4a),
    NEEDS(SSSE3, &ssse3),
    NEEDS(SSSE3MMX, &ssse3),
    NEEDS(SVM, &svm),
    NEEDS(TBM, &tbm),
    NEEDS(TDX, &tdx),
    NEEDS(TSX_LDTRK, &tsxldtrk),
    NEEDS(UINTR, &uintr),
    NEEDS(VAES, &vaes),
    NEEDS(VMFUNC, &vmx),
    NEEDS(VPCLMULQDQ, &vpclmulqdq),
    NEEDS(VTX, &vmx),
    NEEDS(WAITPKG, &waitpkg),
    NEEDS(XOP, &xop),
    NEEDS(XSAVE, &xsave),
    NEEDS(XSAVEC, &xsavec),
    NEEDS(XSAVEOPT, &xsaveopt),
    NEEDS(XSAVES, &xsaves),

    /* "128N" instructions exist at that width alone, and so need no AVX512VL. */
    ALL_WIDTHS(AVX512F, &avx512f),
    NEEDS(AVX512F_128N, &avx512f),
    NEEDS(AVX512F_KOP, &avx512f),
    NEEDS(AVX512F_SCALAR, &avx512f),
    ALL_WIDTHS(AVX512BW, &avx512bw),
    NEEDS(AVX512BW_128N, &avx512bw),
    NEEDS(AVX512BW_KOP, &avx512bw),
    ALL_WIDTHS(AVX512CD, &avx512cd),
    ALL_WIDTHS(AVX512DQ, &avx512dq),
    NEEDS(AVX512DQ_128N, &avx512dq),
    NEEDS(AVX512DQ_KOP, &avx512dq),
    NEEDS(AVX512DQ_SCALAR, &avx512dq),
    NEEDS(AVX512ER_512, &avx512er),
    NEEDS(AVX512ER_SCALAR, &avx512er),
    NEEDS(AVX512PF_512, &avx512pf),
    NEEDS(AVX512_4FMAPS_512, &fmaps),
    NEEDS(AVX512_4FMAPS_SCALAR, &fmaps),
    NEEDS(AVX512_4VNNIW_512, &vnniw),
    ALL_WIDTHS(AVX512_BF16, &bf16),
    ALL_WIDTHS(AVX512_BITALG, &bitalg),
    ALL_WIDTHS(AVX512_FP16, &fp16),
    NEEDS(AVX512_FP16_128N, &fp16),
    NEEDS(AVX512_FP16_SCALAR, &fp16),
    ALL_WIDTHS(AVX512_GFNI, &gfni),
    ALL_WIDTHS(AVX512_IFMA, &ifma),
    ALL_WIDTHS(AVX512_VAES, &vaes),
    ALL_WIDTHS(AVX512_VBMI, &vbmi),
    ALL_WIDTHS(AVX512_VBMI2, &vbmi2),
    ALL_WIDTHS(AVX512_VNNI, &vnni),
    ALL_WIDTHS(AVX512_VP2INTERSECT, &intersect),
    ALL_WIDTHS(AVX512_VPCLMULQDQ, &vpclmulqdq),
    ALL_WIDTHS(AVX512_VPOPCNTDQ, &vpopcntdq),
};

/* Read once: CPUID traps to the hypervisor in a guest. */
static pthread_once_t machine_read = PTHREAD_ONCE_INIT;
static uint32_t words[WORD_COUNT];
static uint64_t enabled_state;

struct leaf {
    uint32_t eax, ebx, ecx, edx;
};

/* All zero if the CPU has no such leaf. Each range of leaves states its last in its first. */
static struct leaf read_leaf(uint32_t number, uint32_t subleaf)
{
    const uint32_t range = number & 0xffff0000;
    const uint32_t last = (uint32_t)__get_cpuid_max(range, NULL);
    struct leaf leaf = {0};

    if ((last & 0xffff0000) == range && number <= last)
        __cpuid_count(number, subleaf, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
    return leaf;
}

static bool has(const struct feature *feature)
{
    return (words[feature->word] >> feature->bit & 1) &&
           (enabled_state & feature->state) == feature->state;
}

static void read_machine(void)
{
    const struct leaf structured = read_leaf(7, 0);
    const struct leaf extended = read_leaf(0x80000001, 0);

    words[WORD_1_ECX] = read_leaf(1, 0).ecx;
    words[WORD_7_EBX] = structured.ebx;
    words[WORD_7_ECX] = structured.ecx;
    words[WORD_7_EDX] = structured.edx;
    words[WORD_7_1_EAX] = read_leaf(7, 1).eax;
    words[WORD_D_1_EAX] = read_leaf(0xd, 1).eax;
    words[WORD_14_EBX] = read_leaf(0x14, 0).ebx;
    words[WORD_19_EBX] = read_leaf(0x19, 0).ebx;
    words[WORD_X1_ECX] = extended.ecx;
    words[WORD_X1_EDX] = extended.edx;
    words[WORD_X8_EBX] = read_leaf(0x80000008, 0).ebx;
    words[WORD_X1F_EAX] = read_leaf(0x8000001f, 0).eax;
    words[WORD_VIA_EDX] = read_leaf(0xc0000001, 0).edx;
    words[WORD_HWCAP2] = (uint32_t)getauxval(AT_HWCAP2);
    if (has(&xsave)) {
        uint32_t low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        enabled_state = (uint64_t)high << 32 | low;
    }
}

const char *isa_missing_extension(ZydisISASet set)
{
    const struct requirement *const requirement = &requirements[set];

    if (!requirement->mapped) /* added by a later Zydis */
        return ZydisISASetGetString(set);
    pthread_once(&machine_read, read_machine);
    for (size_t i = 0; i < COUNT_OF(requirement->features) && requirement->features[i]; i++)
        if (!has(requirement->features[i]))
            return requirement->features[i]->name;
    return NULL;
}

const char *isa_missing_for_instruction(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_ENDBR32:
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_RDSSPD:
    case ZYDIS_MNEMONIC_RDSSPQ:
        return NULL;
    default:
        /* The rest of CET needs a shadow stack, which the sandbox never has. */
        if (instruction->meta.isa_set == ZYDIS_ISA_SET_CET)
            return "CET shadow stack";
        return isa_missing_extension(instruction->meta.isa_set);
    }
}

size_t isa_extensions(const ZydisDecodedInstruction *instruction,
                      struct isa_extension out[ISA_MAX_EXTENSIONS])
{
    const struct requirement *const requirement = &requirements[instruction->meta.isa_set];
    size_t count = 0;

    if (!requirement->mapped || instruction->meta.isa_set == ZYDIS_ISA_SET_CET) {
        out[0] = (struct isa_extension){isa_missing_for_instruction(instruction), false};
        return out[0].name != NULL;
    }
    pthread_once(&machine_read, read_machine);
    for (; count < ISA_MAX_EXTENSIONS && requirement->features[count]; count++)
        out[count] = (struct isa_extension){requirement->features[count]->name,
                                            has(requirement->features[count])};
    return count;
}

json_t *isa_list_extensions(void)
{
    json_t *const seen = json_object();
    json_t *const names = json_array();

    pthread_once(&machine_read, read_machine);
    for (size_t set = 0; set < COUNT_OF(requirements); set++) {
        for (size_t i = 0; i < ISA_MAX_EXTENSIONS; i++) {
            const struct feature *const feature = requirements[set].features[i];

            if (feature && has(feature) && !json_object_get(seen, feature->name) &&
                !json_object_set_new(seen, feature->name, json_true()))
                json_array_append_new(names, json_string(feature->name));
        }
    }
    json_decref(seen);
    return names;
}

const char *isa_missing_among(const ZydisDecodedInstruction *instruction, const json_t *extensions)
{
    struct isa_extension needed[ISA_MAX_EXTENSIONS];
    const size_t count = isa_extensions(instruction, needed);

    for (size_t i = 0; i < count; i++)
        if (!json_object_get(extensions, needed[i].name))
            return needed[i].name;
    return NULL;
}
