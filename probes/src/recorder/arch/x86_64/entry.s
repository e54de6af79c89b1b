.section .text.ldtrace, "ax"

# Called by a stub, which has skipped the red zone, pushed rax and then the probe's word, and put the
# probed address in rax. Probes sit in the middle of functions, so everything is preserved. The recorder
# is built for baseline x86-64, whose SSE instructions leave the upper halves of wider registers alone.
#
# The unwind rules lead straight to the probed code, as if a signal had interrupted it, so that a stack
# that overflows in here still reads as the job's own.
.globl ldtrace_trampoline
ldtrace_trampoline:
    .cfi_startproc
    .cfi_signal_frame
    .set .Lentry_depth, {red_zone} + 24
    .cfi_def_cfa %rsp, .Lentry_depth
    .cfi_register %rip, %rax
    endbr64
    pushfq
    .cfi_adjust_cfa_offset 8
    push %rax
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rip, 0
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rsp, rbp, rdi, rsi, rbx, rcx, rdx, rax
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    .set .Lsaved, 18 * 8
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    .cfi_rel_offset %rbx, 3 * 8
    mov .Lsaved + 16(%rbx), %rax
    mov %rax, (%rbx)
    lea .Lsaved + .Lentry_depth(%rbx), %rax
    mov %rax, 7 * 8(%rbx)
    sub $256, %rsp
    and $-16, %rsp
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\number, 16 * \number(%rsp)
    .endr
    cld
    mov %rbx, %rdi
    mov .Lsaved + 8(%rbx), %esi
    call {on_probe}
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16 * \number(%rsp), %xmm\number
    .endr
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
    mov 1 * 8(%rsp), %rdx
    mov 2 * 8(%rsp), %rcx
    mov 3 * 8(%rsp), %rbx
    mov 4 * 8(%rsp), %rsi
    mov 5 * 8(%rsp), %rdi
    .irp number, 8, 9, 10, 11
    mov \number * 8(%rsp), %r\number
    .endr
    add $17 * 8, %rsp
    .cfi_adjust_cfa_offset -17 * 8
    popfq
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc

# Reached from a mark thunk, which the loader called as a constructor and which put its number in ecx.
.globl ldtrace_mark_entry
ldtrace_mark_entry:
    .cfi_startproc
    mov %ecx, %edi
    mov %rsp, %rsi
    jmp {on_mark}
    .cfi_endproc

# The supervisor knows a doorbell by its address. It reads the request from r10 and r8, and replies in r9.
.globl ldtrace_ring_bell, ldtrace_bell_rung
ldtrace_ring_bell:
    .cfi_startproc
    endbr64
    mov %rcx, %r10
    xor %r9d, %r9d
    mov $234, %eax              # tgkill
    syscall
ldtrace_bell_rung:
    mov %r9, %rax
    ret
    .cfi_endproc

# Moves the rest of the bytes of a call that an ignored signal cut short, and returns to the job with the sum.
# It needs no more of the supervisor, which may die meanwhile.
#
#   given:  the call's arguments, rax the bytes moved, r11 the call's number, rcx where it returns to
.globl ldtrace_transfer, ldtrace_transfer_again, ldtrace_transferred
ldtrace_transfer:
    .cfi_startproc
    .cfi_signal_frame
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    lea -{red_zone}(%rsp), %rsp
    .cfi_adjust_cfa_offset {red_zone}
    pushfq
    .cfi_adjust_cfa_offset 8
    .irp register, rcx, rdx, rsi
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    .cfi_rel_offset %rip, 16
ldtrace_transfer_again:
    add %rax, %rsi
    sub %rax, %rdx
    mov %r11, %rax
    syscall
ldtrace_transferred:
    xor %ecx, %ecx
    test %rax, %rax
    cmovs %rcx, %rax            # after some bytes, a failure is not the result
    add %rsi, %rax
    sub (%rsp), %rax
    .irp register, rsi, rdx, rcx
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    .cfi_register %rip, %rcx
    popfq
    .cfi_adjust_cfa_offset -8
    lea {red_zone}(%rsp), %rsp
    .cfi_adjust_cfa_offset -{red_zone}
    notrack jmp *%rcx
    .cfi_endproc

# Copied into unused bytes of the loader's text, and run in place of a program's first instruction.
# It maps the recorder's memory and the ring, stops once for the supervisor to fill them, and starts the
# program. It does so whether or not anything failed, and whether or not the supervisor is still alive.
#
#   given:        r12 image size, r13 size of its code, r14 entry point, r15 ring size
#   at the stop:  rbx image, r12 ring, rbp the ring's descriptor, r13 what mprotect returned
.globl ldtrace_bootstrap, ldtrace_bootstrap_rung, ldtrace_bootstrap_end
ldtrace_bootstrap:
    xor %edi, %edi
    mov %r12d, %esi
    mov $5, %edx                # PROT_READ | PROT_EXEC
    mov $0x4022, %r10d          # MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
    or $-1, %r8
    xor %r9d, %r9d
    mov $9, %eax                # mmap
    syscall
    mov %rax, %rbx

    lea (%rax, %r13), %rdi
    sub %r13d, %esi
    mov $3, %dl                 # PROT_READ | PROT_WRITE
    mov $10, %eax               # mprotect
    syscall
    mov %rax, %r13

    lea .Lring_name(%rip), %rdi
    mov $1, %esi                # MFD_CLOEXEC
    mov $319, %eax              # memfd_create
    syscall
    mov %rax, %rbp

    xor %edi, %edi
    mov %r15d, %esi
    mov $1, %r10d               # MAP_SHARED
    mov %rbp, %r8
    mov $9, %eax                # mmap
    syscall
    mov %rax, %r12

    push $~(1 << 22)            # every signal but SIGURG
    call .Lswap_signal_mask
    mov $39, %eax               # getpid
    syscall
    mov %eax, %edi
    mov %eax, %esi
    mov $23, %edx               # SIGURG
    mov $234, %eax              # tgkill
    syscall
ldtrace_bootstrap_rung:
    call .Lswap_signal_mask
    pop %rax

    mov %ebp, %edi
    mov $3, %eax                # close
    syscall
    xor %edx, %edx              # no function for the program to pass to atexit
    xor %ebp, %ebp
    jmp *%r14

.Lswap_signal_mask:
    mov $2, %edi                # SIG_SETMASK
    lea 8(%rsp), %rsi
    mov %rsi, %rdx
    mov $8, %r10b
    mov $14, %eax               # rt_sigprocmask
    syscall
    ret
.Lring_name:
    .asciz "ldtrace"
ldtrace_bootstrap_end:

# Makes the calling thread run execve(rdi, rsi, rdx), and exit as a shell would if that fails.
.globl ldtrace_exec_again, ldtrace_exec_again_end
ldtrace_exec_again:
    mov $59, %eax               # execve
    syscall
    mov $126, %edi
    mov $231, %eax              # exit_group
    syscall
ldtrace_exec_again_end:
