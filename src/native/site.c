#include "native/site.h"

#include <inttypes.h>
#include <string.h>

#include "native/demangle.h"

#define GENERATED_NAME "(generated code)"
#define SIGNAL_NAME "(signal)" // the frame that the kernel puts under a handler

// Functions of vm.c, vm_eval.c and vm_insnhelper.c, by how their names begin. The first match counts.
static const struct {
    const char *prefix;
    enum sight_role role;
} ROLES[] = {
    { "vm_exec_core", SIGHT_ROLE_INTERPRETER },
    { "vm_exec_handle_exception", SIGHT_ROLE_DISPATCH },
    { "vm_exec", SIGHT_ROLE_ENTRY },
    { "rb_vm_exec", SIGHT_ROLE_ENTRY },
    { "vm_call_cfunc", SIGHT_ROLE_CALLS_C },
    { "vm_call0_", SIGHT_ROLE_CALLS_C },
    { "call_cfunc_", SIGHT_ROLE_CALLS_C },
    { "ractor_safe_call_cfunc_", SIGHT_ROLE_CALLS_C },
    { "vm_call", SIGHT_ROLE_DISPATCH },
    { "vm_sendish", SIGHT_ROLE_DISPATCH },
    { "vm_invoke", SIGHT_ROLE_DISPATCH },
    { "vm_yield", SIGHT_ROLE_DISPATCH },
    { "vm_push_frame", SIGHT_ROLE_DISPATCH },
    { "vm_pop_frame", SIGHT_ROLE_DISPATCH },
    { "rb_vm_pop_frame", SIGHT_ROLE_DISPATCH },
    { "rb_vm_call", SIGHT_ROLE_DISPATCH },
    { "rb_vm_invoke", SIGHT_ROLE_DISPATCH },
    { "rb_vm_send", SIGHT_ROLE_DISPATCH },
    { "rb_vm_opt_send_without_block", SIGHT_ROLE_DISPATCH },
    { "rb_call0", SIGHT_ROLE_DISPATCH },
    { "rb_funcall", SIGHT_ROLE_DISPATCH },
    { "rb_yield", SIGHT_ROLE_DISPATCH },
    { "invoke_block", SIGHT_ROLE_DISPATCH },
    { "invoke_iseq_block", SIGHT_ROLE_DISPATCH },
    { "invoke_bmethod", SIGHT_ROLE_DISPATCH },
    { "invoke_bf", SIGHT_ROLE_DISPATCH },
    { "builtin_invoker", SIGHT_ROLE_DISPATCH },
    { "jit_exec", SIGHT_ROLE_DISPATCH },
    { "mjit_exec", SIGHT_ROLE_DISPATCH },
};

static enum sight_role role_of(const char *symbol)
{
    if (!symbol)
        return SIGHT_ROLE_NAMELESS;
    for (size_t i = 0; i < SIGHT_COUNT(ROLES); i++) {
        if (strncmp(symbol, ROLES[i].prefix, strlen(ROLES[i].prefix)) == 0)
            return ROLES[i].role;
    }
    return SIGHT_ROLE_NONE;
}

// A function without a symbol is called after its library and `offset`.
static sight_id intern_place(struct sight_catalog *catalog, const struct sight_module *module,
                             struct sight_place place, uint64_t offset)
{
    struct sight_buffer name = { 0 };
    const char *slash = strrchr(module->path, '/');
    if (place.symbol)
        sight_demangle(&name, place.symbol);
    else
        sight_buffer_printf(&name, "%s+0x%" PRIx64, slash ? slash + 1 : module->path, offset);
    struct sight_function function = {
        .name = sight_intern_string(catalog, sight_buffer_string(&name)),
        .file = sight_intern_string(catalog, place.file),
        .library = sight_intern_string(catalog, module->path),
        .first_line = place.first_line,
        .kind = SIGHT_FRAME_NATIVE,
    };
    sight_buffer_deinit(&name);
    return sight_intern_frame(catalog, sight_intern_function(catalog, function), place.line);
}

void sight_code_site_describe(struct sight_code_site *site, const struct sight_module *module,
                              struct sight_catalog *catalog, bool all_frames)
{
    if (!module->header) {
        site->role = SIGHT_ROLE_GENERATED;
        site->frame = intern_place(catalog, module, (struct sight_place){ .symbol = GENERATED_NAME }, 0);
        return;
    }
    uint64_t address = site->address - module->start + module->offset;
    if (!module->binary || !sight_binary_address(module->binary, address, &address)) {
        site->frame = intern_place(catalog, module, (struct sight_place){ 0 }, address);
        return;
    }
    struct sight_place places[SIGHT_PLACES_MAX];
    size_t count = sight_binary_places(module->binary, address, places);
    uint64_t start = sight_binary_function(module->binary, address).start;
    site->rule = sight_binary_rule(module->binary, address);
    if (site->rule.signal)
        places[0] = (struct sight_place){ .symbol = SIGNAL_NAME };
    site->function = start ? site->address - (address - start) : 0;
    site->frame = intern_place(catalog, module, places[0], start ? start : address);
    site->in_vm = sight_binary_holds_vm(module->binary);
    site->role = site->in_vm ? role_of(places[0].symbol) : SIGHT_ROLE_NONE;
    for (size_t i = 1; i < count; i++) {
        bool hidden = site->in_vm && !all_frames && role_of(places[i].symbol) >= SIGHT_ROLE_DISPATCH;
        if (places[i].symbol && !hidden)
            site->inlined =
                sight_intern_stack(catalog, site->inlined, intern_place(catalog, module, places[i], 0));
    }
}
