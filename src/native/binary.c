#include "native/binary.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "base/cursor.h"
#include "native/debug_file.h"
#include "native/dwarf_guard.h"

enum {
    DWARF_BYTES_MAX = 256 << 20, // it is held in the memory of the profiled program
    INDEX_HEADER_BYTES = 12,
    INDEX_ROW_BYTES = 8,
    // Older C libraries give _start neither a size nor a rule. Its one call comes within so many bytes.
    ENTRY_BYTES = 64,
};

struct sight_binary {
    struct sight_elf_file file, debug_file, shared_debug_file;
    Dwarf *dwarf, *shared_dwarf;
    Dwarf_CFI *eh_frame;
    struct sight_ranges code; // by file offset; a value is the address of the start
    struct {
        const uint8_t *rows; // of .eh_frame_hdr: each begins with a function's distance from `address`
        size_t count;
        uint64_t address;
    } index;
    struct sight_ranges symbols; // a value is a rank among aliases, above an index into `names`
    SIGHT_ARRAY(const char *) names;
    SIGHT_ARRAY(char *) own_names; // those that lie in none of the files
    struct sight_source source;
    uint64_t entry; // of a program; 0 for a library
    bool holds_vm;
};

// libdw tells which rule holds at an address but not where its function begins, which this table does.
static void read_function_index(struct sight_binary *binary, const GElf_Phdr *segment)
{
    static const uint8_t usual_form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    Elf_Data *data =
        elf_getdata_rawchunk(binary->file.elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_BYTE);
    if (!data || data->d_size < INDEX_HEADER_BYTES || memcmp(data->d_buf, usual_form, sizeof usual_form) != 0)
        return;
    struct sight_cursor table = sight_cursor_over(data->d_buf, data->d_size);
    sight_cursor_take(&table, INDEX_HEADER_BYTES - 4);
    uint64_t count = sight_cursor_fixed(&table, 4);
    binary->index.rows = table.at;
    binary->index.count = SIGHT_MIN(count, table.left / INDEX_ROW_BYTES);
    binary->index.address = segment->p_vaddr;
}

static void read_segments(struct sight_binary *binary)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        struct sight_range code = { segment.p_offset, segment.p_offset + segment.p_filesz, segment.p_vaddr };
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && !SIGHT_PUSH(&binary->code.list, code))
            break;
        if (segment.p_type == PT_INTERP && gelf_getehdr(binary->file.elf, &header))
            binary->entry = header.e_entry;
        if (segment.p_type == PT_GNU_EH_FRAME && !binary->index.rows)
            read_function_index(binary, &segment);
    }
    sight_ranges_sort(&binary->code);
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

static void add_symbol(struct sight_binary *binary, const char *name, const GElf_Sym *symbol)
{
    uint64_t size = symbol->st_size ? symbol->st_size : symbol->st_value == binary->entry ? ENTRY_BYTES : 1;
    struct sight_range range = { symbol->st_value, symbol->st_value + size,
                                 alias_rank(name, symbol) << 32 | binary->names.count };
    if (SIGHT_PUSH(&binary->names, name) && SIGHT_PUSH(&binary->symbols.list, range))
        binary->holds_vm |= strcmp(name, "rb_during_gc") == 0;
}

static bool read_symbols(struct sight_binary *binary, Elf *elf, GElf_Word type)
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
            add_symbol(binary, name, &symbol);
    }
    sight_ranges_sort(&binary->symbols);
    return binary->symbols.list.count;
}

static int find_no_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

// A binary that was rebuilt from memory has no sections, but libdwfl finds its exports by its segments.
static void read_exports(struct sight_binary *binary, sight_addr base)
{
    static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_no_debug_file };
    int fd = fcntl(binary->file.fd, F_DUPFD_CLOEXEC, 0);
    Dwfl *dwfl = fd < 0 ? NULL : dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl ? dwfl_report_elf(dwfl, "", "", fd, base, false) : NULL;
    if (!module && fd >= 0)
        close(fd);
    int count = module && dwfl_report_end(dwfl, NULL, NULL) == 0 ? dwfl_module_getsymtab(module) : 0;
    for (int i = 1; i < count && SIGHT_RESERVE(&binary->own_names, (size_t)i); i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        char *copy = name && *name && is_function(&symbol) ? strdup(name) : NULL;
        if (!copy)
            continue;
        binary->own_names.items[binary->own_names.count++] = copy;
        add_symbol(binary, copy, &symbol);
    }
    dwfl_end(dwfl);
    sight_ranges_sort(&binary->symbols);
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
    return described && total < DWARF_BYTES_MAX ? sight_dwarf_guard(dwarf_begin_elf(elf, DWARF_C_READ, NULL))
                                                : NULL;
}

static bool read_dwarf(struct sight_binary *binary, const struct sight_elf_file *file, pid_t pid)
{
    binary->dwarf = begin_dwarf(file->elf);
    if (!binary->dwarf ||
        !sight_debug_file_find_shared(binary->dwarf, file->fd, pid, &binary->shared_debug_file))
        return binary->dwarf;
    binary->shared_dwarf = begin_dwarf(binary->shared_debug_file.elf);
    if (binary->shared_dwarf) {
        dwarf_setalt(binary->dwarf, binary->shared_dwarf);
        return true;
    }
    // Left without, libdw would take any file at that path, map it and keep it open.
    sight_elf_file_end(&binary->shared_debug_file);
    dwarf_end(binary->dwarf);
    binary->dwarf = NULL;
    return false;
}

// A piece of work on a binary's DWARF, with its arguments and results.
struct inquiry {
    struct sight_binary *binary;
    pid_t pid;
    uint64_t address;
    struct sight_unwind_rule rule;
    struct sight_place *places;
    size_t place_count;
};

// Without it, the symbols and .eh_frame remain.
static bool consult_dwarf(void (*work)(void *inquiry), struct inquiry *inquiry)
{
    struct sight_binary *binary = inquiry->binary;
    enum sight_dwarf_result result = sight_dwarf_try(work, inquiry);
    if (result == SIGHT_DWARF_RUINED)
        binary->dwarf = binary->shared_dwarf = NULL;
    return result == SIGHT_DWARF_DONE;
}

static void index_dwarf(void *data)
{
    const struct inquiry *inquiry = data;
    struct sight_binary *binary = inquiry->binary;
    if (read_dwarf(binary, &binary->debug_file, inquiry->pid) ||
        read_dwarf(binary, &binary->file, inquiry->pid))
        sight_source_init(&binary->source, binary->dwarf);
}

static void find_rule(void *data)
{
    struct inquiry *inquiry = data;
    inquiry->rule = sight_unwind_rule_find(dwarf_getcfi(inquiry->binary->dwarf), inquiry->address);
}

static void find_places(void *data)
{
    struct inquiry *inquiry = data;
    inquiry->place_count = sight_source_places(&inquiry->binary->source, inquiry->address, inquiry->places);
}

static void read_names(struct sight_binary *binary, const char *path, pid_t pid)
{
    binary->debug_file = sight_debug_file_find(binary->file.elf, path, pid);
    if (!read_symbols(binary, binary->debug_file.elf, SHT_SYMTAB) &&
        !read_symbols(binary, binary->file.elf, SHT_SYMTAB))
        read_symbols(binary, binary->file.elf, SHT_DYNSYM);
    consult_dwarf(index_dwarf, &(struct inquiry){ binary, .pid = pid });
}

struct sight_binary *sight_binary_open(const struct sight_mappings *mappings,
                                       const struct sight_mapping *mapping, struct sight_memory *memory)
{
    struct sight_binary *binary = calloc(1, sizeof *binary);
    if (!binary)
        return NULL;
    binary->file = sight_elf_file_begin(sight_mapping_open(mappings, mapping, memory));
    if (!binary->file.elf) {
        free(binary);
        return NULL;
    }
    read_segments(binary);
    binary->eh_frame = dwarf_getcfi_elf(binary->file.elf);
    read_names(binary, mapping->path, mappings->pid);
    const struct sight_mapping *base = sight_mappings_base(mappings, mapping);
    if (base && !binary->symbols.list.count && !elf_nextscn(binary->file.elf, NULL))
        read_exports(binary, base->start);
    sight_elf_file_settle(&binary->file);
    sight_elf_file_settle(&binary->debug_file);
    sight_elf_file_settle(&binary->shared_debug_file);
    return binary;
}

void sight_binary_destroy(struct sight_binary *binary)
{
    if (!binary)
        return;
    sight_source_deinit(&binary->source);
    dwarf_end(binary->dwarf);
    dwarf_end(binary->shared_dwarf);
    dwarf_cfi_end(binary->eh_frame);
    sight_elf_file_end(&binary->file);
    sight_elf_file_end(&binary->debug_file);
    sight_elf_file_end(&binary->shared_debug_file);
    SIGHT_FREE(&binary->code.list);
    SIGHT_FREE(&binary->symbols.list);
    SIGHT_FREE(&binary->names);
    SIGHT_EACH (name, &binary->own_names)
        free(*name);
    SIGHT_FREE(&binary->own_names);
    free(binary);
}

bool sight_binary_holds_vm(const struct sight_binary *binary)
{
    return binary->holds_vm;
}

bool sight_binary_address(const struct sight_binary *binary, uint64_t file_offset, uint64_t *address)
{
    const struct sight_range *code = sight_ranges_find(&binary->code, file_offset);
    if (code)
        *address = file_offset - code->start + code->value;
    return code;
}

struct sight_unwind_rule sight_binary_rule(struct sight_binary *binary, uint64_t address)
{
    struct sight_unwind_rule rule = sight_unwind_rule_find(binary->eh_frame, address);
    struct inquiry inquiry = { binary, .address = address };
    if (!rule.known && binary->dwarf && consult_dwarf(find_rule, &inquiry))
        rule = inquiry.rule;
    if (!rule.known && binary->entry && address - binary->entry < ENTRY_BYTES)
        rule.known = rule.root = true;
    return rule;
}

static uint64_t indexed_start(const struct sight_binary *binary, size_t row)
{
    int32_t distance;
    memcpy(&distance, binary->index.rows + row * INDEX_ROW_BYTES, sizeof distance);
    return binary->index.address + (uint64_t)(int64_t)distance;
}

struct sight_range sight_binary_function(const struct sight_binary *binary, uint64_t address)
{
    const struct sight_range *symbol = sight_ranges_find(&binary->symbols, address);
    if (symbol)
        return *symbol;
    size_t low = 0;
    for (size_t high = binary->index.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (indexed_start(binary, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    // The table has no ends: the address may lie in code after that function, which has no row.
    if (!low || !sight_unwind_rule_find(binary->eh_frame, address).known)
        return (struct sight_range){ 0 };
    return (struct sight_range){ .start = indexed_start(binary, low - 1),
                                 .end =
                                     low < binary->index.count ? indexed_start(binary, low) : address + 1 };
}

size_t sight_binary_places(struct sight_binary *binary, uint64_t address,
                           struct sight_place places[SIGHT_PLACES_MAX])
{
    struct inquiry inquiry = { binary, .address = address, .places = places };
    bool described = binary->dwarf && consult_dwarf(find_places, &inquiry);
    size_t count = described ? inquiry.place_count : 1;
    if (!described)
        places[0] = (struct sight_place){ 0 };
    // By the function's start, since assembly may leave out a symbol's size.
    uint64_t start = sight_binary_function(binary, address).start;
    const struct sight_range *symbol = start ? sight_ranges_find(&binary->symbols, start) : NULL;
    if (symbol)
        places[0].symbol = binary->names.items[(uint32_t)symbol->value];
    return count;
}
