/* The recorder's image: code, room for the code that the supervisor generates, then private data. */
ENTRY(ldtrace_trampoline)
EXTERN(ldtrace_config)

SECTIONS {
  . = SIZEOF_HEADERS;
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*) }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .rela.dyn : { *(.rela.*) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .gnu.hash : { *(.gnu.hash) }
  .dynamic : { *(.dynamic) }
  .got : { *(.got .got.plt) }
  .data : { *(.data .data.*) }

  . = ALIGN(4096);
  ldtrace_generated_code = .;
  /* Permissions change here, and a page may be this long. */
  . = ALIGN(. + 1M, 64K);

  ldtrace_private_data = .;
  .bss : { *(.bss .bss.*) }
  . = ALIGN(4096);
  ldtrace_end = .;

  /DISCARD/ : { *(.note.*) *(.comment) }
}

ASSERT(SIZEOF(.data) == 0, "the recorder's statics must start as zeroes")
