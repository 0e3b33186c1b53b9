.globl near
near: call near
    mov $near, %eax
    jmp far
.data
.byte 'a'
