// aarch64 functions that start or end with each kind of instruction that a probe has to move. Built as a library
// with -DLIBRARY, it is so long that they lie beyond a branch's reach of the recorder. The program prints their results.
#ifdef LIBRARY
#define FUNCTION(name, body) \
    __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": .cfi_startproc; " body "; .cfi_endproc")

FUNCTION(on_zero, "bti c; cbz x0, 1f; mov x0, #11; ret; 1: mov x0, #12; ret");
FUNCTION(on_bit, "bti c; tbnz x0, #0, 1f; mov x0, #21; ret; 1: mov x0, #22; ret");
FUNCTION(on_flags, "bti c; cmp x0, #0; b .Lcompared; .cfi_endproc; .globl compared; .type compared, %function; compared: "
                   ".Lcompared: .cfi_startproc; b.eq 1f; mov x0, #31; ret; 1: mov x0, #32; ret");
FUNCTION(by_page, "bti c; adrp x1, .Lvalue; ldr x1, [x1, :lo12:.Lvalue]; add x0, x0, x1; ret");
FUNCTION(by_address, "bti c; adr x1, .Lvalue; ldr x1, [x1]; sub x0, x1, x0; ret");
FUNCTION(by_tail_call, "bti c; mov x2, #50; b .Ltail; .cfi_endproc; .Ltail: .cfi_startproc; add x0, x0, x2; ret");
FUNCTION(signs, "paciasp; stp x29, x30, [sp, #-16]!; add x0, x0, #60; ldp x29, x30, [sp], #16; .inst 0xd65f0bff"); // retaa
// Sets every scratch register, passes two probes, and adds them up.
FUNCTION(keeps_registers,
         "bti c; .irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18\n mov x\\n, #\\n\n .endr\n"
         ".irp n, 0, 1, 7, 16, 31\n movi v\\n\\().16b, #\\n + 1\n .endr\n"
         "str x30, [sp, #-16]!; bl .Lbystander; ldr x30, [sp], #16\n"
         ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18\n add x0, x\\n, x0, lsl #1\n .endr\n"
         ".irp n, 0, 1, 7, 16, 31\n umov w1, v\\n\\().b[15]\n add x0, x1, x0, lsl #1\n .endr\n ret");
FUNCTION(bystander, ".Lbystander: nop; ret");
FUNCTION(scalable, "bti c; .inst 0x04bf5021; add x0, x0, #70; ret"); // rdvl x1, #1
__asm__(".section .rodata; .balign 8; .Lvalue: .quad 40; .text");
char room[256 << 20];
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **names) {
    void *library = dlopen("./libmoved.so", RTLD_NOW);
    for (int index = 1; index < count; index++) {
        long (*function)(long) = dlsym(library, names[index]);
        if ((char *)puts - (char *)function < 200 << 20) return 2;
        long first = function(0), second = function(1);
        printf("%s %ld %ld\n", names[index], first, second);
    }
}
#endif
