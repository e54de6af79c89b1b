# The functions that the compiler expects of a libc. It calls them through pointers.
.text
.globl memcpy, memset
.hidden memcpy, memset

memcpy:
    .cfi_startproc
    endbr64
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret
    .cfi_endproc

memset:
    .cfi_startproc
    endbr64
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
    .cfi_endproc
