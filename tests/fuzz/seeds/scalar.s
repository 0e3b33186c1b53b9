# LLVM-EXEGESIS-DEFREG RSI 30000
# LLVM-EXEGESIS-MEM-DEF ring 4096 0000000000030000
# LLVM-EXEGESIS-MEM-MAP ring 196608
    mov (%rsi), %rsi
1:  adc %rax, 8(%rdi,%rcx,4); dec %ecx
    jnz 1b
    div %rbx
    push %rax; pop %rdx
    rep movsb
    lea 2f(%rip), %rax
    call 3f
    jmp *%rax
3:  ret
2:  mov %fs:8, %r8
