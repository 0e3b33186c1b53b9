/* The runner's entry point, and its two syscall instructions. */
#include <sys/syscall.h>

    .intel_syntax noprefix
    .text

/* Leaves the kernel's stack, so that runner_main can unmap it. */
    .globl _start
_start:
    lea rsp, [rip + stack_end]
    lea rax, [rip + runner_stub]
    mov [rip + sys_stub], rax
    call runner_main
    ud2

    .globl sys_call
sys_call:
    mov rax, rdi
    mov rdi, rsi
    mov rsi, rdx
    mov rdx, rcx
    mov r10, r8
    mov r8, r9
    mov r9, [rsp + 8]
    jmp [rip + sys_stub]

    .globl sys_signal_return, sys_harness_stub, sys_harness_stub_end
sys_signal_return:
    mov eax, SYS_rt_sigreturn
sys_harness_stub:
    syscall
sys_harness_stub_end:
    ret

/* It has its page to itself. An instruction that starts on the page before cannot end here. */
    .section .runner_stub, "ax"
    .balign 4096, 0xcc
    .globl sys_runner_stub_end
    .space 64, 0xcc
runner_stub:
    syscall
sys_runner_stub_end:
    ret
    .balign 4096, 0xcc

    .bss
    .balign 8
    .globl sys_stub
sys_stub:
    .space 8

    .section .note.GNU-stack, "", @progbits
