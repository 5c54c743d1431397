#include "attach/vm_search.h"

#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "native/ruby_layout.h"

enum {
    SEGMENTS_MAX = 16
};

static sight_addr find_symbol(void *module, const char *wanted)
{
    // From the end, where the exported symbols are.
    for (int i = dwfl_module_getsymtab(module) - 1; i > 0; i--) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, wanted) == 0)
            return address;
    }
    return 0;
}

// A separate debug file can take a tenth of a second to open, so it is looked for only once `user` is set.
// Looking by build id stays on this machine; the standard search would ask debuginfod servers.
static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                           const char *file, const char *link, GElf_Word checksum, char **found)
{
    return *user ? dwfl_build_id_find_debuginfo(module, user, name, base, file, link, checksum, found) : -1;
}

static bool describe(void *module, struct sight_layout *layout)
{
    void **user;
    dwfl_module_info(module, &user, NULL, NULL, NULL, NULL, NULL, NULL);
    *user = module;
    Dwarf_Addr bias;
    return sight_ruby_layout_from_dwarf(dwfl_module_getdwarf(module, &bias), layout);
}

static struct sight_vm *open_vm(Dwfl_Module *module, struct sight_memory *memory, const char *forced_version,
                                struct sight_error *err)
{
    GElf_Addr bias;
    GElf_Ehdr header;
    Elf *elf = dwfl_module_getelf(module, &bias);
    if (!gelf_getehdr(elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)) {
        sight_fail(err, SIGHT_UNSUPPORTED, "this Ruby was built for neither x86-64 nor aarch64");
        return NULL;
    }
    struct sight_vm_segment segments[SEGMENTS_MAX];
    struct sight_vm_image image = {
        .machine = header.e_machine == EM_X86_64 ? SIGHT_VM_X86_64 : SIGHT_VM_AARCH64,
        .segments = segments,
        .symbol = find_symbol,
        .describe = describe,
        .context = module,
        .forced_version = forced_version,
    };
    GElf_Phdr segment;
    for (int i = 0; image.segment_count < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD) {
            sight_addr start = segment.p_vaddr + bias;
            segments[image.segment_count++] =
                (struct sight_vm_segment){ start, start + segment.p_memsz, segment.p_flags & PF_W,
                                           segment.p_flags & PF_X };
        }
    }
    return sight_vm_open(memory, &image, err);
}

// Whether the image holds a VM, even one that could not be opened.
static bool try_image(struct sight_target *target, const struct sight_mapping *base,
                      const char *forced_version, struct sight_error *err)
{
    static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_debug_file };
    int fd = sight_mapping_open(target->mappings, base, target->memory);
    if (fd < 0)
        return false;
    Dwfl *dwfl = dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl ? dwfl_report_elf(dwfl, base->path, base->path, fd, base->start, false) : NULL;
    if (!module)
        close(fd);
    bool holds_vm = module && dwfl_report_end(dwfl, NULL, NULL) == 0 && find_symbol(module, "rb_during_gc");
    if (holds_vm) {
        snprintf(target->image_path, sizeof target->image_path, "%s", base->path);
        target->vm = open_vm(module, target->memory, forced_version, err);
    }
    dwfl_end(dwfl);
    return holds_vm;
}

bool sight_target_find_vm(struct sight_target *target, const char *forced_version, struct sight_error *err)
{
    // The name only decides the order.
    for (int likely = 1; likely >= 0; likely--) {
        const struct sight_mapping *tried = NULL;
        SIGHT_EACH (mapping, &target->mappings->list) {
            const char *name = strrchr(mapping->path, '/');
            if (!mapping->executable || !name || (strstr(name, "ruby") != NULL) != likely)
                continue;
            const struct sight_mapping *base = sight_mappings_base(target->mappings, mapping);
            if (base && base != tried && try_image(target, base, forced_version, err))
                return target->vm != NULL;
            tried = base;
        }
    }
    return sight_fail(err, SIGHT_NOT_FOUND, "no Ruby VM is mapped");
}
