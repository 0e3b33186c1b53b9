/* The ways into and out of a snippet, which may leave any value in any register. */
    .intel_syntax noprefix
    .text

    .set FLAGS_OFFSET, 18 * 8 /* in struct general_state */
    .set PLAIN_FLAGS, 0x202

    .macro each_register action
    .set slot, 0
    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    \action \name, slot
    .set slot, slot + 8
    .endr
    .endm

/* The body's entry loads rsp, once the return to it has used the harness's stack. */
    .macro load name, slot
    .ifnc \name, rsp
    mov \name, [rip + enter_state + \slot]
    .endif
    .endm

    .macro save name, slot
    mov [rip + enter_state + \slot], \name
    .endm

    .macro clear_flags
    push PLAIN_FLAGS
    popfq
    .endm

    .globl enter_body
enter_body:
    .irp name, rbx, rbp, r12, r13, r14, r15, rax
    push \name
    .endr
    mov [rip + harness_rsp], rsp
    jmp rdi

    .globl enter_begin_timing, enter_begin_init
    .balign 64
enter_begin_timing:
    push rax
    call meter_begin
    pop rax
enter_begin_init:
    push [rip + enter_state + FLAGS_OFFSET]
    popfq
    each_register load
    ret

    .globl enter_end_timing
    .balign 64
enter_end_timing:
    mov rsp, [rip + harness_rsp]
    mfence /* stores that are still queued are part of the work */
    clear_flags
    call meter_end
    mov eax, 1
leave_body:
    .irp name, rcx, r15, r14, r13, r12, rbp, rbx
    pop \name
    .endr
    ret

    .globl enter_end_init
enter_end_init:
    each_register save
    mov rsp, [rip + harness_rsp]
    pushfq
    pop [rip + enter_state + FLAGS_OFFSET]
    clear_flags
    mov eax, 1
    jmp leave_body

    /* Unlike cpuid, iretq does not leave a virtual machine. */
    .globl enter_serialize
enter_serialize:
    lea rdx, [rip + 1f]
    mov rcx, rsp
    mov eax, ss
    push rax
    push rcx
    pushfq
    mov eax, cs
    push rax
    push rdx
    iretq
1:  ret

    .globl enter_abandon
enter_abandon:
    mov rsp, [rip + harness_rsp]
    xor eax, eax
    jmp leave_body

/* The kernel leaves the alignment check flag as the snippet set it. */
    .globl enter_signal
enter_signal:
    clear_flags
    jmp signals_handle

    .bss
    .balign 8
harness_rsp:
    .space 8

    .section .note.GNU-stack, "", @progbits
