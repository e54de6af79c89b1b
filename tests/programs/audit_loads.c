// For LD_AUDIT: names each object as the loader maps it.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie) {
    dprintf(1, "audit: %s\n", map->l_name);
    return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to, unsigned *flags,
                       const char *name) {
    dprintf(1, "audit: %s\n", name);
    return symbol->st_value;
}
