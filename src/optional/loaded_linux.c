// Loads an optional library when it is first required. An image is often built in one stage and run in
// another that lacks the library, where a linked one would keep all of rbsight from starting.
#include <dlfcn.h>
#include <string.h>

#include "base/array.h"
#include "base/optional.h"

// A function that is missing from its list fails the link.
// clang-format off
#define ELFUTILS_FUNCTIONS(X) \
    X(dwarf_attr) X(dwarf_attr_integrate) X(dwarf_begin_elf) X(dwarf_cfi_addrframe) X(dwarf_cfi_end) \
    X(dwarf_child) X(dwarf_diename) X(dwarf_dieoffset) X(dwarf_end) X(dwarf_filesrc) X(dwarf_formref_die) \
    X(dwarf_formstring) X(dwarf_formudata) X(dwarf_frame_cfa) X(dwarf_frame_info) X(dwarf_frame_register) \
    X(dwarf_get_units) X(dwarf_getalt) X(dwarf_getcfi) X(dwarf_getcfi_elf) X(dwarf_getsrc_die) \
    X(dwarf_getsrcfiles) X(dwarf_hasattr) X(dwarf_haspc) X(dwarf_lineno) X(dwarf_linesrc) \
    X(dwarf_new_oom_handler) X(dwarf_offdie) X(dwarf_peel_type) X(dwarf_ranges) X(dwarf_setalt) \
    X(dwarf_siblingof) X(dwarf_tag) X(dwelf_dwarf_gnu_debugaltlink) X(dwelf_elf_gnu_build_id) \
    X(dwelf_elf_gnu_debuglink) X(dwfl_begin) X(dwfl_build_id_find_debuginfo) X(dwfl_end) \
    X(dwfl_module_getdwarf) X(dwfl_module_getelf) X(dwfl_module_getsym_info) X(dwfl_module_getsymtab) \
    X(dwfl_module_info) X(dwfl_report_elf) X(dwfl_report_end) X(elf_begin) X(elf_cntl) X(elf_end) \
    X(elf_getdata) X(elf_getdata_rawchunk) X(elf_getphdrnum) X(elf_getshdrstrndx) X(elf_kind) \
    X(elf_nextscn) X(elf_strptr) X(elf_version) X(gelf_getchdr) X(gelf_getehdr) X(gelf_getnote) \
    X(gelf_getphdr) X(gelf_getshdr) X(gelf_getsym)
#define LIBBPF_FUNCTIONS(X) \
    X(bpf_link__destroy) X(bpf_map__fd) X(bpf_map__set_initial_value) X(bpf_map__set_max_entries) \
    X(bpf_map__set_map_flags) \
    X(bpf_map__set_value_size) X(bpf_map_delete_elem) X(bpf_map_get_next_key) X(bpf_map_lookup_elem) \
    X(bpf_map_update_elem) X(bpf_object__close) X(bpf_object__find_map_by_name) \
    X(bpf_object__find_program_by_name) X(bpf_object__load) X(bpf_object__open_mem) X(bpf_program__attach) \
    X(bpf_program__attach_perf_event) X(libbpf_num_possible_cpus) X(libbpf_set_print) \
    X(ring_buffer__consume) X(ring_buffer__epoll_fd) X(ring_buffer__free) X(ring_buffer__new)
#define JANSSON_FUNCTIONS(X) \
    X(json_array_get) X(json_array_size) X(json_delete) X(json_loadb) \
    X(json_number_value) X(json_object_get) X(json_object_iter) X(json_object_iter_key) \
    X(json_object_iter_next) X(json_object_iter_value) X(json_object_size) \
    X(json_string_length) X(json_string_value)
#define YAJL_FUNCTIONS(X) X(yajl_alloc) X(yajl_config) X(yajl_free) X(yajl_parse)
// clang-format on

// Each function is defined here under its own name, as a jump to its address in the library.
#ifdef __aarch64__
#define JUMP(address) "hint 34; adrp x16, " address "; ldr x16, [x16, :lo12:" address "]; br x16"
#else
#define JUMP(address) "endbr64; jmp *" address "(%rip)"
#endif
#define DEFINE(name)                                                                            \
    __attribute__((used)) void *sight_loaded_##name;                                            \
    __asm__(".pushsection .text." #name ", \"ax\"; .balign 4; .globl " #name "; .hidden " #name \
            "; .type " #name ", %function; " #name ": " JUMP("sight_loaded_" #name) "; .popsection");
ELFUTILS_FUNCTIONS(DEFINE)
LIBBPF_FUNCTIONS(DEFINE)
JANSSON_FUNCTIONS(DEFINE)
YAJL_FUNCTIONS(DEFINE)

struct function {
    const char *name;
    void **address;
};

#define ROW(name) { #name, &sight_loaded_##name },
static const struct function elfutils[] = { ELFUTILS_FUNCTIONS(ROW) };
static const struct function libbpf[] = { LIBBPF_FUNCTIONS(ROW) };
static const struct function jansson[] = { JANSSON_FUNCTIONS(ROW) };
static const struct function yajl[] = { YAJL_FUNCTIONS(ROW) };

static struct shared_object {
    const char *library, *file;
    const struct function *functions;
    size_t count;
    _Atomic bool loaded;
} objects[] = {
    { "elfutils", "libdw.so.1", elfutils, SIGHT_COUNT(elfutils), false },
    { "libbpf", "libbpf.so.1", libbpf, SIGHT_COUNT(libbpf), false },
    { "libbpf", "libdw.so.1", elfutils, SIGHT_COUNT(elfutils), false },
    { "jansson", "libjansson.so.4", jansson, SIGHT_COUNT(jansson), false },
    { "yajl", "libyajl.so.2", yajl, SIGHT_COUNT(yajl), false },
};

// Threads that race here store the same addresses.
static bool load(struct shared_object *object)
{
    void *handle = dlopen(object->file, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; handle && i < object->count; i++) {
        if (!(*object->functions[i].address = dlsym(handle, object->functions[i].name)))
            return false;
    }
    object->loaded = handle != NULL;
    return handle != NULL;
}

bool sight_optional_open(const char *library, struct sight_error *err)
{
    for (size_t i = 0; i < SIGHT_COUNT(objects); i++) {
        if (strcmp(objects[i].library, library) == 0 && !objects[i].loaded && !load(&objects[i]))
            return sight_fail(err, SIGHT_UNSUPPORTED, "%s", dlerror());
    }
    return true;
}
