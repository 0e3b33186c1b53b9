/* Each page that a child touches costs it a fault, and each 2 MiB a page table. So the top of the
 * stack and the small variables share a page, and the one huge array comes last. */
ENTRY(_start)

PHDRS {
    code PT_LOAD FLAGS(5); /* read and execute */
    variables PT_LOAD FLAGS(6);
    stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
    . = 0x6b6b40000000; /* SANDBOX_IMAGE_ADDRESS */
    .text : { *(.text* .rodata* .data.rel.ro* .got*) *(.runner_stub) } :code
    .bss ALIGN(4096) : {
        *(.bss.sparse)
        . = ALIGN(4096) + 128K + 2560;
        stack_end = .;
        *(.bss)
        *(.bss.sparse_head)
        *(.bss.huge)
    } :variables
    .data : { *(.data) }
    /DISCARD/ : { *(.note* .comment) }
}

ASSERT(SIZEOF(.data) == 0, "a variable with a starting value would cost each child another page")
