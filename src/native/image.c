#include "native/image.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "base/cursor.h"
#include "native/debug_file.h"

enum {
    DWARF_BYTES_MAX = 256 << 20, // it is held in the memory of the profiled program
    INDEX_HEADER_BYTES = 12,
    INDEX_ROW_BYTES = 8,
    // Older C libraries give _start neither a size nor a rule. Its one call comes within so many bytes.
    ENTRY_BYTES = 64,
};

struct sight_image {
    struct sight_elf_file file, debug_file, shared_debug_file;
    Dwarf *dwarf, *shared_dwarf;
    Dwarf_CFI *eh_frame;
    struct sight_spans code; // by file offset; a value is the address of the start
    struct {
        const uint8_t *rows; // of .eh_frame_hdr: each begins with a function's distance from `address`
        size_t count;
        uint64_t address;
    } index;
    struct sight_spans symbols; // a value is a rank among aliases, above an index into `names`
    SIGHT_ARRAY(const char *) names;
    SIGHT_ARRAY(char *) own_names; // those that lie in none of the files
    struct sight_source source;
    uint64_t entry; // of a program; 0 for a library
    bool holds_vm;
};

// libdw tells which rule holds at an address but not where its function begins, which this table does.
static void read_function_index(struct sight_image *image, const GElf_Phdr *segment)
{
    static const uint8_t usual_form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    Elf_Data *data =
        elf_getdata_rawchunk(image->file.elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_BYTE);
    if (!data || data->d_size < INDEX_HEADER_BYTES || memcmp(data->d_buf, usual_form, sizeof usual_form) != 0)
        return;
    struct sight_cursor table = sight_cursor_over(data->d_buf, data->d_size);
    sight_cursor_take(&table, INDEX_HEADER_BYTES - 4);
    uint64_t count = sight_cursor_fixed(&table, 4);
    image->index.rows = table.at;
    image->index.count = SIGHT_MIN(count, table.left / INDEX_ROW_BYTES);
    image->index.address = segment->p_vaddr;
}

static void read_segments(struct sight_image *image)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->file.elf, i, &segment); i++) {
        struct sight_span code = { segment.p_offset, segment.p_offset + segment.p_filesz, segment.p_vaddr };
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && !SIGHT_PUSH(&image->code.list, code))
            break;
        if (segment.p_type == PT_INTERP && gelf_getehdr(image->file.elf, &header))
            image->entry = header.e_entry;
        if (segment.p_type == PT_GNU_EH_FRAME && !image->index.rows)
            read_function_index(image, &segment);
    }
    sight_spans_sort(&image->code);
}

// Of malloc, __libc_malloc and __GI___libc_malloc, the first is the one that people know.
static uint64_t alias_rank(const char *name, const GElf_Sym *symbol)
{
    uint64_t underscores = SIGHT_MIN(strspn(name, "_"), 7U);
    uint64_t length = SIGHT_MIN(strcspn(name, "@"), 255U);
    return (uint64_t)(GELF_ST_BIND(symbol->st_info) != STB_LOCAL) << 11 | (7 - underscores) << 8 |
           (255 - length);
}

static bool is_function(const GElf_Sym *symbol)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

static void add_symbol(struct sight_image *image, const char *name, const GElf_Sym *symbol)
{
    uint64_t size = symbol->st_size ? symbol->st_size : symbol->st_value == image->entry ? ENTRY_BYTES : 1;
    struct sight_span span = { symbol->st_value, symbol->st_value + size,
                               alias_rank(name, symbol) << 32 | image->names.count };
    if (SIGHT_PUSH(&image->names, name) && SIGHT_PUSH(&image->symbols.list, span))
        image->holds_vm |= strcmp(name, "rb_during_gc") == 0;
}

static bool read_symbols(struct sight_image *image, Elf *elf, GElf_Word type)
{
    GElf_Shdr header;
    Elf_Scn *section = NULL;
    while (elf && (section = elf_nextscn(elf, section)) &&
           !(gelf_getshdr(section, &header) && header.sh_type == type))
        continue;
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (!is_function(&symbol))
            continue;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && *name)
            add_symbol(image, name, &symbol);
    }
    sight_spans_sort(&image->symbols);
    return image->symbols.list.count;
}

static int find_no_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

// An image that was rebuilt from memory has no sections, but libdwfl finds its exports by its segments.
static void read_exports(struct sight_image *image, sight_addr base)
{
    static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_no_debug_file };
    int fd = fcntl(image->file.fd, F_DUPFD_CLOEXEC, 0);
    Dwfl *dwfl = fd < 0 ? NULL : dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl ? dwfl_report_elf(dwfl, "", "", fd, base, false) : NULL;
    if (!module && fd >= 0)
        close(fd);
    int count = module && dwfl_report_end(dwfl, NULL, NULL) == 0 ? dwfl_module_getsymtab(module) : 0;
    for (int i = 1; i < count && SIGHT_RESERVE(&image->own_names, (size_t)i); i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        char *copy = name && *name && is_function(&symbol) ? strdup(name) : NULL;
        if (!copy)
            continue;
        image->own_names.items[image->own_names.count++] = copy;
        add_symbol(image, copy, &symbol);
    }
    dwfl_end(dwfl);
    sight_spans_sort(&image->symbols);
}

static Dwarf *begin_dwarf(Elf *elf)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    uint64_t total = 0;
    bool described = false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name || !strstr(name, "debug_"))
            continue;
        GElf_Chdr compression;
        bool compressed = (header.sh_flags & SHF_COMPRESSED) && header.sh_size < DWARF_BYTES_MAX &&
                          gelf_getchdr(section, &compression);
        total += SIGHT_MIN(compressed ? compression.ch_size : header.sh_size, (uint64_t)DWARF_BYTES_MAX);
        described = true;
    }
    return described && total < DWARF_BYTES_MAX ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
}

static bool read_dwarf(struct sight_image *image, const struct sight_elf_file *file, pid_t pid)
{
    image->dwarf = begin_dwarf(file->elf);
    if (!image->dwarf ||
        !sight_debug_file_find_shared(image->dwarf, file->fd, pid, &image->shared_debug_file))
        return image->dwarf;
    image->shared_dwarf = begin_dwarf(image->shared_debug_file.elf);
    if (image->shared_dwarf) {
        dwarf_setalt(image->dwarf, image->shared_dwarf);
        return true;
    }
    // Left without, libdw would take any file at that path, map it and keep it open.
    sight_elf_file_end(&image->shared_debug_file);
    dwarf_end(image->dwarf);
    image->dwarf = NULL;
    return false;
}

static void read_names(struct sight_image *image, const char *path, pid_t pid)
{
    image->debug_file = sight_debug_file_find(image->file.elf, path, pid);
    if (!read_symbols(image, image->debug_file.elf, SHT_SYMTAB) &&
        !read_symbols(image, image->file.elf, SHT_SYMTAB))
        read_symbols(image, image->file.elf, SHT_DYNSYM);
    if (read_dwarf(image, &image->debug_file, pid) || read_dwarf(image, &image->file, pid))
        sight_source_init(&image->source, image->dwarf);
}

struct sight_image *sight_image_open(const struct sight_mappings *mappings,
                                     const struct sight_mapping *mapping, struct sight_memory *memory)
{
    struct sight_image *image = calloc(1, sizeof *image);
    if (!image)
        return NULL;
    image->file = sight_elf_file_begin(sight_mapping_open(mappings, mapping, memory));
    if (!image->file.elf) {
        free(image);
        return NULL;
    }
    read_segments(image);
    image->eh_frame = dwarf_getcfi_elf(image->file.elf);
    read_names(image, mapping->path, mappings->pid);
    const struct sight_mapping *base = sight_mappings_base(mappings, mapping);
    if (base && !image->symbols.list.count && !elf_nextscn(image->file.elf, NULL))
        read_exports(image, base->start);
    sight_elf_file_settle(&image->file);
    sight_elf_file_settle(&image->debug_file);
    sight_elf_file_settle(&image->shared_debug_file);
    return image;
}

void sight_image_destroy(struct sight_image *image)
{
    if (!image)
        return;
    sight_source_deinit(&image->source);
    dwarf_end(image->dwarf);
    dwarf_end(image->shared_dwarf);
    dwarf_cfi_end(image->eh_frame);
    sight_elf_file_end(&image->file);
    sight_elf_file_end(&image->debug_file);
    sight_elf_file_end(&image->shared_debug_file);
    SIGHT_FREE(&image->code.list);
    SIGHT_FREE(&image->symbols.list);
    SIGHT_FREE(&image->names);
    SIGHT_EACH (name, &image->own_names)
        free(*name);
    SIGHT_FREE(&image->own_names);
    free(image);
}

bool sight_image_holds_vm(const struct sight_image *image)
{
    return image->holds_vm;
}

bool sight_image_address(const struct sight_image *image, uint64_t file_offset, uint64_t *address)
{
    const struct sight_span *code = sight_spans_find(&image->code, file_offset);
    if (code)
        *address = file_offset - code->start + code->value;
    return code;
}

struct sight_rule sight_image_rule(const struct sight_image *image, uint64_t address)
{
    struct sight_rule rule = sight_rule_find(image->eh_frame, address);
    if (!rule.known && image->dwarf)
        rule = sight_rule_find(dwarf_getcfi(image->dwarf), address);
    if (!rule.known && image->entry && address - image->entry < ENTRY_BYTES)
        rule.known = rule.root = true;
    return rule;
}

static uint64_t indexed_start(const struct sight_image *image, size_t row)
{
    int32_t distance;
    memcpy(&distance, image->index.rows + row * INDEX_ROW_BYTES, sizeof distance);
    return image->index.address + (uint64_t)(int64_t)distance;
}

struct sight_span sight_image_function(const struct sight_image *image, uint64_t address)
{
    const struct sight_span *symbol = sight_spans_find(&image->symbols, address);
    if (symbol)
        return *symbol;
    size_t low = 0;
    for (size_t high = image->index.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (indexed_start(image, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    // The table has no ends: the address may lie in code after that function, which has no row.
    if (!low || !sight_rule_find(image->eh_frame, address).known)
        return (struct sight_span){ 0 };
    return (struct sight_span){ .start = indexed_start(image, low - 1),
                                .end = low < image->index.count ? indexed_start(image, low) : address + 1 };
}

size_t sight_image_places(struct sight_image *image, uint64_t address,
                          struct sight_place places[SIGHT_PLACES_MAX])
{
    size_t count = sight_source_places(&image->source, address, places);
    // By the function's start, since assembly may leave out a symbol's size.
    uint64_t start = sight_image_function(image, address).start;
    const struct sight_span *symbol = start ? sight_spans_find(&image->symbols, start) : NULL;
    if (symbol)
        places[0].symbol = image->names.items[(uint32_t)symbol->value];
    return count;
}
