.intel_syntax noprefix
# LLVM-EXEGESIS-LIVEIN RDI
/* a comment */
    vaddps zmm1{k1}{z}, zmm2, [rdi]{1to16}
    vgatherdps ymm0, [rax + ymm1 * 4], ymm2
    mulsd xmm0, qword ptr [rip + value]
    fld1
    fmul st, st(1)
    paddb mm0, mm1
    jmp done
value: .double 1.5
done:
