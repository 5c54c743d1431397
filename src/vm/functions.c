// Makes the name of a method or block, by the rules of Ruby 3.4's vm_backtrace.c.
#include "base/words.h"
#include "vm/reader.h"

enum {
    NESTING_MAX = 4096,
    METHOD_TYPE_MASK = 15,
};

#define LABEL_METHOD "Rbsight.label"
#define LABELS_OWNER "Rbsight::Labels#"
#define LABELS_METHOD "apply"

struct method {
    sight_addr owner, iseq, function;
    sight_addr block; // the iseq that define_method was given
    uint64_t original_id;
};

// `slot` holds `method`, and is left holding the entry.
static sight_addr unwrap_entry(struct sight_vm *vm, sight_addr method, uint8_t *slot)
{
    const struct sight_layout *layout = &vm->layout;
    if (sight_vm_imemo_kind(vm, slot) == layout->imemo.svar) {
        method = sight_word_at(slot, layout->imemo.svar_method);
        if (!sight_vm_read_object(vm, method, layout->type.imemo, slot))
            return 0;
    }
    return sight_vm_imemo_kind(vm, slot) == layout->imemo.method ? method : 0;
}

static sight_addr read_entry(struct sight_vm *vm, sight_addr method, uint8_t *slot)
{
    return sight_vm_read_object(vm, method, vm->layout.type.imemo, slot) ? unwrap_entry(vm, method, slot) : 0;
}

sight_addr sight_vm_method_entry(struct sight_vm *vm, sight_addr method)
{
    uint8_t slot[SIGHT_SLOT];
    return read_entry(vm, method, slot);
}

static bool applies_labels(struct sight_vm *vm, const uint8_t *entry)
{
    const char *name = sight_vm_symbol(vm, sight_word_at(entry, vm->layout.method.called_id));
    vm->name.size = 0;
    return name && strcmp(name, LABELS_METHOD) == 0 &&
           sight_vm_append_owner(vm, sight_word_at(entry, vm->layout.method.owner), &vm->name) &&
           strcmp(sight_buffer_string(&vm->name), LABELS_OWNER) == 0;
}

struct sight_method_row sight_vm_method(struct sight_vm *vm, sight_addr method)
{
    struct sight_method_row *row = method ? sight_table_upsert(&vm->methods, &method) : NULL;
    if (!row)
        return (struct sight_method_row){ .lease.old = !method };
    if (!sight_lease_holds(vm, row->lease)) {
        uint8_t slot[SIGHT_SLOT];
        bool found = sight_vm_read_object(vm, method, vm->layout.type.imemo, slot);
        row->lease =
            (struct sight_lease){ vm->epoch, found && sight_flags_are_old(vm, sight_word_at(slot, 0)) };
        row->entry = found ? unwrap_entry(vm, method, slot) : 0;
        row->applies_labels = row->entry && applies_labels(vm, slot);
    }
    return *row;
}

static bool read_method(struct sight_vm *vm, sight_addr entry, struct method *method)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    uint8_t definition[SIGHT_STRUCT_MAX];
    if (read_entry(vm, entry, slot) != entry ||
        !sight_vm_read(vm, sight_word_at(slot, layout->method.definition), definition,
                       (size_t)SIGHT_MAX(layout->method.original_id, layout->method.original_owner) +
                           SIGHT_WORD))
        return false;
    // The flags hold the object's age, which changes.
    sight_vm_witness(vm, entry + SIGHT_WORD, slot + SIGHT_WORD, sizeof slot - SIGHT_WORD);
    int32_t type = definition[0] & METHOD_TYPE_MASK;
    *method = (struct method){
        .owner = sight_word_at(slot, layout->method.owner),
        .iseq = type == layout->method.ruby_type ? sight_word_at(definition, layout->method.body) : 0,
        .function = type == layout->method.c_type ? sight_word_at(definition, layout->method.function) : 0,
        .original_id = sight_word_at(definition, layout->method.original_id),
    };
    // vm_backtrace.c, location_original_module: from Ruby 4.1, an alias is named after where its code was
    // defined.
    sight_addr original = sight_word_at(definition, layout->method.original_owner);
    if (original && original != method->owner && sight_vm_attached_object(vm, method->owner) != original)
        method->owner = original;
    // method.h: the Proc is the first word of the definition's body, as the iseq is of another's.
    if (type == layout->method.block_type) {
        sight_addr proc = sight_vm_data(vm, sight_word_at(definition, layout->method.body));
        method->block = sight_vm_word(vm, proc, layout->data.proc_iseq);
    }
    return true;
}

static sight_id intern_name(struct sight_vm *vm, struct sight_catalog *catalog)
{
    return vm->name.failed ? 0 : sight_intern_bytes(catalog, vm->name.bytes, vm->name.size);
}

static void name_c_method(struct sight_vm *vm, struct sight_catalog *catalog, const struct method *method,
                          struct sight_vm_function *out)
{
    out->mismatched = method->iseq != 0;
    out->provisional = !sight_vm_append_owner(vm, method->owner, &vm->name);
    const char *bare = sight_vm_symbol(vm, method->original_id);
    if (!bare || out->mismatched)
        return;
    sight_buffer_text(&vm->name, bare);
    const char *name = sight_buffer_string(&vm->name);
    if (strcmp(name, LABEL_METHOD) == 0) {
        out->naming = SIGHT_NAMED_HIDDEN;
    } else if (strcmp(name, LABELS_OWNER LABELS_METHOD) == 0) {
        out->naming = SIGHT_NAMED_LABELS;
    } else {
        struct sight_function function = { .name = intern_name(vm, catalog), .kind = SIGHT_FRAME_C_METHOD };
        const char *library = vm->find_library && method->function
                                  ? vm->find_library(vm->library_context, method->function)
                                  : NULL;
        // The gem stands in for the functions of a few of Ruby's own methods, to time a boot.
        if (library && (!sight_ends_with(library, "rbsight.so") || sight_after(name, "Rbsight")))
            function.library = sight_intern_string(catalog, library);
        out->id = sight_intern_function(catalog, function);
        out->c_function = method->function;
        out->naming = SIGHT_NAMED;
    }
}

// A child keeps its parent alive, so the child's witnesses speak for both.
static bool step_out(struct sight_vm *vm, struct sight_iseq *iseq, int *steps)
{
    bool witnessing = vm->witnessing;
    vm->witnessing = false;
    bool found = ++*steps < NESTING_MAX && sight_vm_read_iseq(vm, iseq->parent, iseq);
    vm->witnessing = witnessing;
    return found;
}

static bool is_handler(const struct sight_layout *layout, const struct sight_iseq *iseq)
{
    return iseq->type == layout->iseq_type.rescue || iseq->type == layout->iseq_type.ensure;
}

static bool is_another_method(const struct method *method, const struct sight_iseq *iseq)
{
    return method->function || (method->iseq && method->iseq != iseq->address);
}

static void append_blocks(struct sight_vm *vm, int levels)
{
    if (levels > 1)
        sight_buffer_printf(&vm->name, "block (%d levels) in ", levels);
    else
        sight_buffer_text(&vm->name, "block in ");
}

static bool append_label(struct sight_vm *vm, struct sight_iseq iseq, const struct method *method,
                         struct sight_vm_function *out)
{
    const struct sight_layout *layout = &vm->layout;
    int steps = 0;
    while (iseq.parent && (is_handler(layout, &iseq) || iseq.type == layout->iseq_type.eval)) {
        if (!step_out(vm, &iseq, &steps))
            return false;
    }
    if (iseq.type == layout->iseq_type.block || iseq.type == layout->iseq_type.plain) {
        int levels = 0;
        while (iseq.parent && iseq.local != iseq.address) {
            levels += iseq.type == layout->iseq_type.block;
            if (!step_out(vm, &iseq, &steps))
                return false;
        }
        if (steps)
            append_blocks(vm, levels);
    }
    if (iseq.type == layout->iseq_type.method) {
        out->provisional = !sight_vm_append_owner(vm, method->owner, &vm->name);
        out->foreign = !method->owner || is_another_method(method, &iseq);
    }
    return sight_vm_append_string(vm, iseq.label, &vm->name);
}

// 0 unless `iseq` is the block that the method was made of, or lies within it.
static sight_id name_defined_method(struct sight_vm *vm, struct sight_catalog *catalog,
                                    struct sight_iseq iseq, const struct method *method,
                                    struct sight_vm_function *out)
{
    int levels = 0;
    for (int steps = 0; iseq.address != method->block;) {
        levels += iseq.type == vm->layout.iseq_type.block;
        if (!iseq.parent || iseq.local == iseq.address || !step_out(vm, &iseq, &steps))
            return 0;
    }
    vm->name.size = 0;
    if (levels)
        append_blocks(vm, levels);
    out->provisional |= !sight_vm_append_owner(vm, method->owner, &vm->name);
    const char *bare = sight_vm_symbol(vm, method->original_id);
    if (!bare)
        return 0;
    sight_buffer_text(&vm->name, bare);
    return intern_name(vm, catalog);
}

// 0 for none.
static sight_id intern_string(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr string)
{
    vm->name.size = 0;
    return sight_vm_append_string(vm, string, &vm->name) ? intern_name(vm, catalog) : 0;
}

// Evaluated code has its host's name. Given its host's file too, it must not pass for a second definition.
static uint32_t first_line_of(struct sight_vm *vm, struct sight_catalog *catalog, struct sight_iseq iseq,
                              sight_id file)
{
    struct sight_iseq host = iseq;
    for (int steps = 0; host.parent && host.type == vm->layout.iseq_type.eval;) {
        if (!step_out(vm, &host, &steps))
            return iseq.first_line;
    }
    bool shares_file =
        host.address != iseq.address && intern_string(vm, catalog, sight_vm_iseq_path(vm, &host)) == file;
    return shares_file ? host.first_line : iseq.first_line;
}

static void name_ruby_code(struct sight_vm *vm, struct sight_catalog *catalog, const struct method *method,
                           struct sight_vm_function *out)
{
    const struct sight_layout *layout = &vm->layout;
    struct sight_iseq iseq = out->iseq;
    out->mismatched = iseq.type == layout->iseq_type.method && is_another_method(method, &iseq);
    if (out->mismatched)
        return;
    for (int steps = 0; is_handler(layout, &iseq);) {
        if (!step_out(vm, &iseq, &steps))
            return;
    }
    if (!append_label(vm, iseq, method, out))
        return;
    size_t name_size = vm->name.size;
    if (!sight_vm_append_string(vm, sight_vm_iseq_path(vm, &iseq), &vm->name))
        return;
    struct sight_function function = {
        .name = sight_intern_bytes(catalog, vm->name.bytes, name_size),
        .file = sight_intern_bytes(catalog, vm->name.bytes + name_size, vm->name.size - name_size),
        .kind = SIGHT_FRAME_RUBY,
    };
    function.first_line = first_line_of(vm, catalog, iseq, function.file);
    if (method->block)
        function.defined_name = name_defined_method(vm, catalog, iseq, method, out);
    if (*sight_string(catalog, function.file) != '/')
        function.real_path = intern_string(vm, catalog, sight_vm_array_item(vm, iseq.path, 1));
    out->id = sight_intern_function(catalog, function);
    out->naming = is_handler(layout, &out->iseq) ? SIGHT_NAMED_FOLDED : SIGHT_NAMED;
}

struct sight_vm_function sight_vm_read_function(struct sight_vm *vm, struct sight_catalog *catalog,
                                                sight_addr iseq, sight_addr entry)
{
    struct sight_vm_function out = { .naming = SIGHT_NAMED_NOTHING };
    struct method method = { 0 };
    vm->name.size = 0;
    if (entry && !read_method(vm, entry, &method))
        return out;
    if (!iseq && entry)
        name_c_method(vm, catalog, &method, &out);
    else if (sight_vm_read_iseq(vm, iseq, &out.iseq))
        name_ruby_code(vm, catalog, &method, &out);
    return out;
}
