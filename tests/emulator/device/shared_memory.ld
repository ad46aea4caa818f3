/* Gathers the kernels' __shared__ variables, 64 KB apart. None can exceed 48 KB, so an unused
   zone separates each from the next. */
SECTIONS {
    .shared_memory (NOLOAD) : SUBALIGN(0x10000) {
        HIDDEN(shared_memory_begin = .);
        *.cu.o(.bss._ZZ*)
        . += 0x10000;
        HIDDEN(shared_memory_end = .);
    }
} INSERT AFTER .bss;
