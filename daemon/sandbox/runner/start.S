/* The runner's entry point, and the only syscall instruction in it. */
#include <sys/syscall.h>

    .intel_syntax noprefix
    .text

/* Leaves the kernel's stack, so that runner_main can unmap it. */
    .globl _start
_start:
    lea rsp, [rip + stack_end]
    call runner_main
    ud2

    .globl sys_call, sys_stub_end
sys_call:
    mov rax, rdi
    mov rdi, rsi
    mov rsi, rdx
    mov rdx, rcx
    mov r10, r8
    mov r8, r9
    mov r9, [rsp + 8]
stub:
    syscall
sys_stub_end:
    ret

    .globl sys_signal_return
sys_signal_return:
    mov eax, SYS_rt_sigreturn
    jmp stub

    .bss
    .balign 4096
    .space 32768
stack_end:

    .section .note.GNU-stack, "", @progbits
