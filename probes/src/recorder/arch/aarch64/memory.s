// The functions that the compiler expects of a libc.
.text
.balign 4
.globl memcpy, memset
.hidden memcpy, memset

memcpy:
    .cfi_startproc
    mov x3, x0
1:  cmp x2, #32
    b.lo 2f
    ldp q0, q1, [x1], #32
    stp q0, q1, [x3], #32
    sub x2, x2, #32
    b 1b
2:  cbz x2, 3f
    ldrb w4, [x1], #1
    strb w4, [x3], #1
    sub x2, x2, #1
    b 2b
3:  ret
    .cfi_endproc

memset:
    .cfi_startproc
    mov x3, x0
    dup v0.16b, w1
1:  cmp x2, #32
    b.lo 2f
    stp q0, q0, [x3], #32
    sub x2, x2, #32
    b 1b
2:  cbz x2, 3f
    strb w1, [x3], #1
    sub x2, x2, #1
    b 2b
3:  ret
    .cfi_endproc
