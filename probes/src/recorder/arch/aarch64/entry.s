.section .text.ldtrace, "ax"
.balign 4

// The trampoline's frame: a `Context`, the flags and its own return address, then the vector registers.
.set .Lpc, 32 * 8
.set .Lflags, .Lpc + 16
.set .Lvectors, .Lflags + 16
.set .Lframe, .Lvectors + 32 * 16

.macro ldtrace_scratch_registers operation
    \operation x0, x1, [sp, #0 * 8]
    \operation x2, x3, [sp, #2 * 8]
    \operation x4, x5, [sp, #4 * 8]
    \operation x6, x7, [sp, #6 * 8]
    \operation x8, x9, [sp, #8 * 8]
    \operation x10, x11, [sp, #10 * 8]
    \operation x12, x13, [sp, #12 * 8]
    \operation x14, x15, [sp, #14 * 8]
    \operation x18, x19, [sp, #18 * 8]
.endm

.macro ldtrace_vector_registers operation
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \operation q\number, [sp, #.Lvectors + 16 * \number]
    .endr
.endm

// Called by a stub, which has saved x16 and x17 in its frame, and put the probed address in x16 and the link
// register in x17. Probes sit in the middle of functions, so everything is preserved.
//
// The unwind rules lead straight to the probed code, as if a signal had interrupted it, so that a stack
// that overflows in here still reads as the job's own.
.globl ldtrace_trampoline
ldtrace_trampoline:
    .cfi_startproc
    .cfi_signal_frame
    .cfi_return_column 32
    .cfi_def_cfa sp, {stub_frame}
    .cfi_register 32, x16
    .cfi_register x30, x17
    hint #34                    // bti c
    sub sp, sp, #.Lframe
    .cfi_adjust_cfa_offset .Lframe
    ldtrace_scratch_registers stp
    stp x20, x21, [sp, #20 * 8]
    stp x22, x23, [sp, #22 * 8]
    stp x24, x25, [sp, #24 * 8]
    stp x26, x27, [sp, #26 * 8]
    stp x28, x29, [sp, #28 * 8]
    add x0, sp, #.Lframe
    ldp x1, x2, [x0]
    stp x1, x2, [sp, #16 * 8]
    add x1, x0, #{stub_frame}
    stp x17, x1, [sp, #30 * 8]
    ldr x1, [x0, #{first_argument_slot}]
    stp x16, x1, [sp, #.Lpc]
    .cfi_rel_offset x30, 30 * 8
    .cfi_rel_offset 32, .Lpc
    mrs x1, nzcv
    stp x1, x30, [sp, #.Lflags]
    ldtrace_vector_registers str
    ldr w1, [x0, #{probe_slot}]
    mov x0, sp
    bl {on_probe}
    ldtrace_vector_registers ldr
    ldp x1, x30, [sp, #.Lflags]
    msr nzcv, x1
    ldtrace_scratch_registers ldp
    ldr x16, [sp, #.Lpc]
    ldr x17, [sp, #30 * 8]
    .cfi_register 32, x16
    .cfi_register x30, x17
    add sp, sp, #.Lframe
    .cfi_adjust_cfa_offset -.Lframe
    ret
    .cfi_endproc

// Reached from a mark thunk, which the loader called as a constructor and which put its number in w3.
.globl ldtrace_mark_entry
ldtrace_mark_entry:
    .cfi_startproc
    mov w0, w3
    mov x1, sp
    b {on_mark}
    .cfi_endproc

// The supervisor knows a doorbell by its address. It reads the request from x3 and x4, and replies in x5.
.globl ldtrace_ring_bell, ldtrace_bell_rung
ldtrace_ring_bell:
    .cfi_startproc
    mov x5, #0
    mov x8, #131                // tgkill
    svc #0
ldtrace_bell_rung:
    mov x0, x5
    ret
    .cfi_endproc

// Copied into unused bytes of the loader's text, and run in place of a program's first instruction.
// It maps the recorder's memory and the ring, stops once for the supervisor to fill them, and starts the
// program. It does so whether or not anything failed, and whether or not the supervisor is still alive.
//
//   given:        x19 image size, x20 size of its code, x21 entry point, x22 ring size
//   at the stop:  x23 image, x22 ring, x24 the ring's descriptor, x20 what mprotect returned
.macro ldtrace_syscall number
    mov x8, #\number
    svc #0
.endm

.macro ldtrace_swap_signal_mask
    mov x0, #2                  // SIG_SETMASK
    mov x1, sp
    mov x2, sp
    mov x3, #8
    ldtrace_syscall 135         // rt_sigprocmask
.endm

.globl ldtrace_bootstrap, ldtrace_bootstrap_rung, ldtrace_bootstrap_end
ldtrace_bootstrap:
    mov x0, #0
    mov x1, x19
    mov x2, #5                  // PROT_READ | PROT_EXEC
    mov x3, #0x4022             // MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
    mov x4, #-1
    mov x5, #0
    ldtrace_syscall 222         // mmap
    mov x23, x0

    add x0, x0, x20
    sub x1, x1, x20
    mov x2, #3                  // PROT_READ | PROT_WRITE
    ldtrace_syscall 226         // mprotect
    mov x20, x0

    adr x0, .Lring_name
    mov x1, #1                  // MFD_CLOEXEC
    ldtrace_syscall 279         // memfd_create
    mov x24, x0

    mov x0, #0
    mov x1, x22
    mov x3, #1                  // MAP_SHARED
    mov x4, x24
    ldtrace_syscall 222         // mmap
    mov x22, x0

    mov x0, #~(1 << 22)         // every signal but SIGURG
    str x0, [sp, #-16]!
    ldtrace_swap_signal_mask
    ldtrace_syscall 172         // getpid
    mov x1, x0
    mov x2, #23                 // SIGURG
    ldtrace_syscall 131         // tgkill
ldtrace_bootstrap_rung:
    ldtrace_swap_signal_mask
    add sp, sp, #16

    mov x0, x24
    ldtrace_syscall 57          // close
    mov x0, #0                  // no function for the program to pass to atexit
    ret x21                     // unlike a branch, it needs no landing pad
.Lring_name:
    .asciz "ldtrace"
ldtrace_bootstrap_end:

// Makes the calling thread run execve(x19, x1, x2), and exit as a shell would if that fails.
// The kernel is yet to put the result of the last execve in x0.
.balign 4
.globl ldtrace_exec_again, ldtrace_exec_again_end
ldtrace_exec_again:
    mov x0, x19
    ldtrace_syscall 221         // execve
    mov x0, #126
    ldtrace_syscall 94          // exit_group
ldtrace_exec_again_end:
