#include "native/ruby_layout.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/array.h"
#include "base/table.h"

// clang-format off
#define SOURCE(kind, member, names) { #member, offsetof(struct sight_layout, member), kind, names }
// clang-format on
#define OFFSET(member, names) SOURCE(SIGHT_SOURCE_OFFSET, member, names)
#define BIT(member, names) SOURCE(SIGHT_SOURCE_BIT_OFFSET, member, names)
#define SIZE(member, names) SOURCE(SIGHT_SOURCE_SIZE, member, names)
#define VALUE(member, names) SOURCE(SIGHT_SOURCE_ENUMERATOR, member, names)

#define THREAD " rb_thread_struct."
#define EC " rb_execution_context_struct."
#define FRAME " rb_control_frame_struct."
#define VM " rb_vm_struct."
#define RACTOR " rb_ractor_struct."
#define BODY " rb_iseq_constant_body."
#define ENTRY " rb_method_entry_struct."
#define DEFINITION " rb_method_definition_struct."
#define CLASS " rb_classext_struct."

const struct sight_layout_source sight_layout_sources[] = {
    OFFSET(thread.ec, THREAD "ec"),
    OFFSET(thread.ractor, THREAD "ractor"),
    OFFSET(thread.locking_mutex, THREAD "locking_mutex"),
    OFFSET(thread.node, THREAD "lt_node" THREAD "vmlt_node"),
    OFFSET(thread.self, THREAD "self"),
    OFFSET(thread.vm, THREAD "vm"),
    OFFSET(thread.native, THREAD "nt"),
    OFFSET(thread.pthread, THREAD "thread_id"),
    OFFSET(thread.tid, THREAD "tid"),
    OFFSET(thread.ready_node, THREAD "sched.node.readyq" THREAD "native_thread_data.node.gvl"),
    BIT(thread.status_bit, THREAD "status"),
    OFFSET(thread.interrupts, THREAD "pending_interrupt_queue"),
    OFFSET(thread.proc, THREAD "invoke_arg.proc.proc" THREAD "first_proc"),
    OFFSET(thread.root_fiber, THREAD "root_fiber"),
    OFFSET(thread.jmpbuf, THREAD "root_jmpbuf"),
    OFFSET(thread.name, THREAD "name"),
    VALUE(thread.runnable, "THREAD_RUNNABLE"),
    VALUE(thread.killed, "THREAD_KILLED"),
    OFFSET(ec.vm_stack, EC "vm_stack"),
    OFFSET(ec.vm_stack_size, EC "vm_stack_size"),
    OFFSET(ec.cfp, EC "cfp"),
    OFFSET(ec.fiber, EC "fiber_ptr"),
    OFFSET(ec.thread, EC "thread_ptr"),
    OFFSET(ec.machine_stack_start, EC "machine.stack_start"),
    OFFSET(ec.machine_stack_size, EC "machine.stack_maxsize"),
    OFFSET(ec.locals, EC "local_storage"),
    OFFSET(ec.storage, EC "storage"),
    SIZE(frame.size, "rb_control_frame_struct"),
    OFFSET(frame.pc, FRAME "pc"),
    OFFSET(frame.iseq, FRAME "iseq" FRAME "_iseq"),
    OFFSET(frame.self, FRAME "self"),
    OFFSET(frame.ep, FRAME "ep"),
    OFFSET(frame.jit_return, FRAME "jit_return"),
    OFFSET(frame.sp, FRAME "sp"),
    OFFSET(light.pc, "zjit_jit_frame.pc"),
    OFFSET(light.iseq, "zjit_jit_frame.iseq"),
    VALUE(flag.magic_mask, "VM_FRAME_MAGIC_MASK"),
    VALUE(flag.magic_cfunc, "VM_FRAME_MAGIC_CFUNC"),
    VALUE(flag.cframe, "VM_FRAME_FLAG_CFRAME"),
    VALUE(flag.finish, "VM_FRAME_FLAG_FINISH"),
    VALUE(flag.local, "VM_ENV_FLAG_LOCAL"),
    VALUE(flag.bmethod, "VM_FRAME_FLAG_BMETHOD"),
    VALUE(flag.magic_dummy, "VM_FRAME_MAGIC_DUMMY"),
    OFFSET(native.pthread, "rb_native_thread.thread_id"),
    OFFSET(native.tid, "rb_native_thread.tid"),
    OFFSET(vm.main_thread, VM "ractor.main_thread" VM "main_thread"),
    OFFSET(vm.ractors, VM "ractor.set"),
    OFFSET(vm.ractor_count, VM "ractor.cnt"),
    OFFSET(vm.shapes, VM "shape_list"),
    OFFSET(ractor.id, RACTOR "pub.id"),
    OFFSET(ractor.threads, RACTOR "threads.set" VM "living_threads"),
    OFFSET(ractor.main_thread, RACTOR "threads.main" VM "main_thread"),
    OFFSET(ractor.name, RACTOR "name"),
    OFFSET(ractor.node, RACTOR "vmlr_node"),
    OFFSET(ractor.objspace, RACTOR "objspace"),
    OFFSET(ractor.holder,
           RACTOR "threads.sched.running" RACTOR "threads.gvl.owner" VM "gvl.owner" VM "running_thread"),
    OFFSET(ractor.held, VM "gvl.acquired"),
    OFFSET(ractor.ready, RACTOR "threads.sched.readyq" RACTOR "threads.gvl.waitq" VM "gvl.waitq"),
    OFFSET(ractor.ready_count, VM "gvl.waiting"),
    OFFSET(ractor.yielding,
           RACTOR "threads.sched.wait_yield" RACTOR "threads.gvl.wait_yield" VM "gvl.wait_yield"),
    OFFSET(iseq.body, "rb_iseq_struct.body"),
    OFFSET(iseq.type, BODY "type"),
    OFFSET(iseq.size, BODY "iseq_size"),
    OFFSET(iseq.encoded, BODY "iseq_encoded"),
    OFFSET(iseq.path, BODY "location.pathobj"),
    OFFSET(iseq.label, BODY "location.label"),
    OFFSET(iseq.first_line, BODY "location.first_lineno"),
    OFFSET(iseq.parent, BODY "parent_iseq"),
    OFFSET(iseq.local, BODY "local_iseq"),
    OFFSET(iseq.variables, BODY "local_table"),
    OFFSET(iseq.variable_count, BODY "local_table_size"),
    SIZE(iseq.first_line_size, BODY "location.first_lineno"),
    VALUE(iseq_type.top, "ISEQ_TYPE_TOP"),
    VALUE(iseq_type.method, "ISEQ_TYPE_METHOD"),
    VALUE(iseq_type.block, "ISEQ_TYPE_BLOCK"),
    VALUE(iseq_type.rescue, "ISEQ_TYPE_RESCUE"),
    VALUE(iseq_type.ensure, "ISEQ_TYPE_ENSURE"),
    VALUE(iseq_type.eval, "ISEQ_TYPE_EVAL"),
    VALUE(iseq_type.plain, "ISEQ_TYPE_PLAIN ISEQ_TYPE_DEFINED_GUARD"),
    OFFSET(lines.entries, BODY "insns_info.body" BODY "insns_info"),
    OFFSET(lines.count, BODY "insns_info.size" BODY "insns_info_size"),
    OFFSET(lines.ranks, BODY "insns_info.succ_index_table" BODY "insns_info.positions_or_succ_index_table"),
    SIZE(lines.entry_size, "iseq_insn_info_entry"),
    OFFSET(lines.line, "iseq_insn_info_entry.line_no"),
    OFFSET(lines.position, "iseq_insn_info_entry.position"),
    OFFSET(method.definition, ENTRY "def"),
    OFFSET(method.called_id, ENTRY "called_id"),
    OFFSET(method.owner, ENTRY "owner"),
    OFFSET(method.body, DEFINITION "body.iseq.iseqptr"),
    OFFSET(method.function, DEFINITION "body.cfunc.func"),
    OFFSET(method.original_id, DEFINITION "original_id"),
    OFFSET(method.original_owner, DEFINITION "original_module"),
    VALUE(method.ruby_type, "VM_METHOD_TYPE_ISEQ"),
    VALUE(method.c_type, "VM_METHOD_TYPE_CFUNC"),
    VALUE(method.block_type, "VM_METHOD_TYPE_BMETHOD"),
    VALUE(imemo.shift, "RUBY_FL_USHIFT"),
    VALUE(imemo.svar, "imemo_svar"),
    VALUE(imemo.method, "imemo_ment"),
    VALUE(imemo.iseq, "imemo_iseq"),
    OFFSET(imemo.svar_method, "vm_svar.cref_or_me"),
    VALUE(type.mask, "RUBY_T_MASK"),
    VALUE(type.klass, "RUBY_T_CLASS"),
    VALUE(type.module, "RUBY_T_MODULE"),
    VALUE(type.string, "RUBY_T_STRING"),
    VALUE(type.array, "RUBY_T_ARRAY"),
    VALUE(type.data, "RUBY_T_DATA"),
    VALUE(type.imemo, "RUBY_T_IMEMO"),
    VALUE(type.nil, "RUBY_Qnil"),
    VALUE(type.old, "RUBY_FL_PROMOTED"),
    VALUE(string.on_heap, "RSTRING_NOEMBED"),
    VALUE(string.length_mask, "RSTRING_EMBED_LEN_MASK"),
    VALUE(string.length_shift, "RSTRING_EMBED_LEN_SHIFT"),
    OFFSET(string.length, "RString.len RString.as.heap.len"),
    OFFSET(string.pointer, "RString.as.heap.ptr"),
    OFFSET(string.embedded, "RString.as.embed.ary RString.as.ary"),
    VALUE(array.is_embedded, "RARRAY_EMBED_FLAG"),
    VALUE(array.length_mask, "RARRAY_EMBED_LEN_MASK"),
    VALUE(array.length_shift, "RARRAY_EMBED_LEN_SHIFT"),
    OFFSET(array.length, "RArray.as.heap.len"),
    OFFSET(array.pointer, "RArray.as.heap.ptr"),
    OFFSET(array.embedded, "RArray.as.ary"),
    OFFSET(data.type, "RTypedData.type"),
    OFFSET(data.typed_flag, "RTypedData.typed_flag"),
    OFFSET(data.pointer, "RTypedData.data"),
    OFFSET(data.proc_iseq, "rb_block.as.captured.code.iseq"),
    SIZE(klass.size, "RClass"),
    VALUE(klass.singleton, "RUBY_FL_SINGLETON"),
    OFFSET(klass.extension, "RClass.ptr"),
    OFFSET(klass.path, CLASS "classpath"),
    BIT(klass.permanent_bit, CLASS "permanent_classpath"),
    OFFSET(klass.attached, CLASS "as.singleton_class.attached_object"),
    OFFSET(klass.ivar_table, CLASS "iv_tbl"),
    OFFSET(klass.ivar_array, CLASS "iv_ptr"),
    OFFSET(hash.entries, "st_table.entries"),
    OFFSET(hash.bound, "st_table.entries_bound"),
    SIZE(shape.size, "rb_shape"),
    OFFSET(shape.name, "rb_shape.edge_name"),
    OFFSET(shape.next_index, "rb_shape.next_iv_index"),
    OFFSET(shape.parent, "rb_shape.parent_id"),
    VALUE(id.last_operator, "tLAST_OP_ID"),
    VALUE(id.scope_shift, "RUBY_ID_SCOPE_SHIFT"),
};
const size_t sight_layout_source_count = SIGHT_COUNT(sight_layout_sources);
_Static_assert(SIGHT_COUNT(sight_layout_sources) * sizeof(int32_t) == sizeof(struct sight_layout),
               "every member needs a source");

// A struct or an enumerator that some source names.
struct definition {
    uint64_t name_hash;
    bool found;
    Dwarf_Die die;
};

// Steps to the next alternative, and gives its length.
static size_t next_name(const char **names, size_t previous_length)
{
    *names += previous_length;
    *names += strspn(*names, " ");
    return strcspn(*names, " ");
}

static uint64_t first_word_hash(const char *name)
{
    return sight_hash(name, strcspn(name, ". "));
}

static void offer(struct sight_table *wanted, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    sight_id id = name ? sight_table_find(wanted, &(uint64_t){ first_word_hash(name) }) : 0;
    struct definition *definition = id ? sight_table_row(wanted, id) : NULL;
    if (definition && !definition->found && !dwarf_hasattr(die, DW_AT_declaration)) {
        definition->found = true;
        definition->die = *die;
    }
}

static void find_definitions(Dwarf *dwarf, struct sight_table *wanted)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0) {
        Dwarf_Die die;
        for (int end = dwarf_child(&root, &die); !end; end = dwarf_siblingof(&die, &die)) {
            Dwarf_Die item;
            if (dwarf_tag(&die) == DW_TAG_structure_type)
                offer(wanted, &die);
            if (dwarf_tag(&die) != DW_TAG_enumeration_type)
                continue;
            for (int last = dwarf_child(&die, &item); !last; last = dwarf_siblingof(&item, &item))
                offer(wanted, &item);
        }
    }
}

static int64_t number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_attr(die, name, &attribute) && dwarf_formudata(&attribute, &value) == 0 ? (int64_t)value : 0;
}

// Turns a struct into the type of one of its members, and adds that member's place to `bits`.
static bool enter_member(Dwarf_Die *type, const char *name, size_t length, int64_t *bits)
{
    Dwarf_Die member;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        const char *found = dwarf_diename(&member);
        if (dwarf_tag(&member) != DW_TAG_member || !found || strncmp(found, name, length) != 0 ||
            found[length])
            continue;
        *bits += 8 * number(&member, DW_AT_data_member_location) + number(&member, DW_AT_data_bit_offset);
        // Before DWARF 5, a bit field is counted from the high end of its storage.
        if (dwarf_hasattr(&member, DW_AT_bit_offset))
            *bits += 8 * number(&member, DW_AT_byte_size) - number(&member, DW_AT_bit_offset) -
                     number(&member, DW_AT_bit_size);
        Dwarf_Attribute attribute;
        return dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), type) &&
               dwarf_peel_type(type, type) == 0;
    }
    return false;
}

static int32_t measure(const struct sight_layout_source *source, const char *name, Dwarf_Die die)
{
    if (source->kind == SIGHT_SOURCE_ENUMERATOR)
        return (int32_t)number(&die, DW_AT_const_value);
    int64_t bits = 0;
    for (name += strcspn(name, ". "); *name == '.'; name += strcspn(name, ". ")) {
        name++;
        if (!enter_member(&die, name, strcspn(name, ". "), &bits))
            return SIGHT_ABSENT;
    }
    if (source->kind == SIGHT_SOURCE_SIZE)
        return (int32_t)number(&die, DW_AT_byte_size);
    return (int32_t)(source->kind == SIGHT_SOURCE_BIT_OFFSET ? bits : bits / 8);
}

// Compilers leave out the types that nothing uses, so a member whose type is missing keeps its value.
static void apply(const struct sight_layout_source *source, const struct sight_table *wanted,
                  struct sight_layout *layout)
{
    const char *name = source->names;
    for (size_t length = 0; (length = next_name(&name, length));) {
        const struct definition *definition =
            sight_table_row(wanted, sight_table_find(wanted, &(uint64_t){ first_word_hash(name) }));
        if (!definition->found)
            continue;
        int32_t value = measure(source, name, definition->die);
        memcpy((char *)layout + source->offset, &value, sizeof value);
        if (value != SIGHT_ABSENT)
            return;
    }
}

bool sight_ruby_layout_from_dwarf(struct Dwarf *dwarf, struct sight_layout *layout)
{
    if (!dwarf)
        return false;
    struct sight_table wanted = SIGHT_TABLE(struct definition, sizeof(uint64_t));
    for (size_t i = 0; i < sight_layout_source_count; i++) {
        const char *name = sight_layout_sources[i].names;
        for (size_t length = 0; (length = next_name(&name, length));)
            sight_table_intern(&wanted, &(uint64_t){ first_word_hash(name) });
    }
    find_definitions(dwarf, &wanted);
    find_definitions(dwarf_getalt(dwarf), &wanted);

    // The first source's type is the thread.
    bool described = !wanted.failed && ((const struct definition *)sight_table_row(&wanted, 1))->found;
    for (size_t i = 0; described && i < sight_layout_source_count; i++)
        apply(&sight_layout_sources[i], &wanted, layout);
    sight_table_deinit(&wanted);
    return described;
}
