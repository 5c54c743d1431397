#include "features/holders/namer.h"

#include <ruby/encoding.h>

#include "features/holders/code_words.h"
#include "features/holders/ruby_internals.h"
#include "features/holders/variables.h"
#include "os/helper/forked_job.h"
#include "profile/holder_steps.h"

enum {
    RECORD_KEYS_MAX = 24, // a Hash with more is a table, whose keys are data even if they are Symbols
};

// constant.h, rb_const_entry_t.
struct constant {
    int flag, line;
    VALUE value;
};

// A step that has been spelt out before. `subject` is an ID, a Symbol or an iseq.
struct spelling {
    uintptr_t subject;
    const char *prefix;
    sight_id step;
};

struct namer {
    struct sight_live_heap *heap;
    struct sight_paths *paths;
    struct sight_table spellings, code_words;
    sight_id object;
    bool at_root; // the object is a thread that runs
};

__attribute__((format(printf, 2, 3))) static sight_id step_of(const struct namer *namer, const char *format,
                                                              ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return sight_intern_string(&namer->heap->names->catalog, text);
}

static struct spelling *spelling_of(struct namer *namer, const char *prefix, uintptr_t subject)
{
    static struct spelling spare;
    struct spelling *spelling =
        sight_table_upsert(&namer->spellings, &(struct spelling){ .subject = subject, .prefix = prefix });
    spare.step = 0;
    return spelling ? spelling : &spare;
}

static void name(const struct namer *namer, VALUE value, struct sight_reference_name steps)
{
    sight_paths_name(namer->paths, sight_graph_find(&namer->heap->graph, value), steps);
}

static void name_by_id(struct namer *namer, const char *prefix, ID id, VALUE value)
{
    if (RB_SPECIAL_CONST_P(value))
        return;
    struct spelling *spelling = spelling_of(namer, prefix, id);
    if (!spelling->step && rb_id2name(id))
        spelling->step = step_of(namer, "%s%s", prefix, rb_id2name(id));
    name(namer, value, (struct sight_reference_name){ .steps = { spelling->step } });
}

static ID id_of(const char *text)
{
    return text ? rb_check_id_cstr(text, (long)strlen(text), rb_utf8_encoding()) : 0;
}

// No instruction has the name of one that only attr_reader, or a C extension, uses.
static bool is_variable_in_code(struct namer *namer, ID id)
{
    if (sight_table_find(&namer->code_words, &id))
        return true;
    VALUE object = (VALUE)sight_graph_at(&namer->heap->graph, namer->object)->address;
    ID reader = rb_id2name(id) ? id_of(rb_id2name(id) + strlen("@")) : 0;
    return (RB_TYPE_P(object, T_DATA) || (reader && rb_method_boundp(RBASIC_CLASS(object), reader, 0))) &&
           sight_table_intern(&namer->code_words, &id);
}

static int name_instance_variable(ID id, VALUE value, st_data_t data)
{
    struct namer *namer = (struct namer *)data;
    if (RB_SPECIAL_CONST_P(value) || !(rb_is_instance_id(id) || rb_is_class_id(id)))
        return ST_CONTINUE;
    if (is_variable_in_code(namer, id))
        name_by_id(namer, "", id, value);
    else
        name(namer, value, (struct sight_reference_name){ .steps = { step_of(namer, "@…") } });
    return ST_CONTINUE;
}

// The code that has put a Symbol in a constant may have been freed. Modules are named before threads.
static int name_constant(st_data_t id, st_data_t constant, st_data_t data)
{
    struct namer *namer = (struct namer *)data;
    VALUE value = ((const struct constant *)constant)->value;
    if (RB_STATIC_SYM_P(value))
        sight_table_intern(&namer->code_words, &(ID){ rb_sym2id(value) });
    name_by_id(namer, SIGHT_HOLDER_CONSTANT, id, value);
    return ST_CONTINUE;
}

static int name_value(st_data_t key, st_data_t value, st_data_t namer)
{
    if (RB_STATIC_SYM_P(key))
        name_by_id((struct namer *)namer, ":", rb_sym2id(key), value);
    return ST_CONTINUE;
}

// rb_struct_members would raise for a Struct of the VM's that has none.
static void name_members(struct namer *namer, VALUE object)
{
    VALUE members = Qnil;
    for (VALUE klass = RBASIC_CLASS(object); NIL_P(members) && RTEST(klass);
         klass = rb_class_get_superclass(klass))
        members = RB_TYPE_P(klass, T_CLASS) ? rb_attr_get(klass, rb_intern("__members__")) : Qnil;
    long count =
        RB_TYPE_P(members, T_ARRAY) ? SIGHT_MIN(RARRAY_LEN(members), FIX2LONG(rb_struct_size(object))) : 0;
    for (long i = 0; i < count; i++) {
        if (RB_STATIC_SYM_P(RARRAY_AREF(members, i)))
            name_by_id(namer, "", rb_sym2id(RARRAY_AREF(members, i)), rb_struct_aref(object, LONG2FIX(i)));
    }
}

static sight_id name_frame(struct namer *namer, struct sight_raw_frame raw)
{
    struct sight_names *names = namer->heap->names;
    sight_id frame = 0;
    sight_vm_name_frame(names->vm, &names->catalog, raw, &frame);
    struct sight_function function =
        sight_function_at(&names->catalog, sight_frame_at(&names->catalog, frame).function);
    return step_of(namer, SIGHT_HOLDER_FRAME "%s",
                   function.name ? sight_string(&names->catalog, function.name) : SIGHT_MARKER_UNKNOWN);
}

static void name_variable(void *data, const struct sight_variable *variable)
{
    static const struct {
        const char *before, *after;
    } brackets[] = {
        [SIGHT_VARIABLE_FIBER_LOCAL] = { SIGHT_HOLDER_FIBER_LOCAL "[", "]" },
        [SIGHT_VARIABLE_FIBER_STORAGE] = { SIGHT_HOLDER_FIBER_STORAGE, "]" },
        [SIGHT_VARIABLE_THREAD] = { SIGHT_HOLDER_FIBER_LOCAL ".thread_variable_get(", ")" },
    };
    struct namer *namer = data;
    struct sight_reference_name steps = { .is_root = namer->at_root };
    if (variable->kind != SIGHT_VARIABLE_LOCAL) {
        bool is_code = sight_table_find(&namer->code_words, &(ID){ id_of(variable->name) });
        steps.steps[0] = step_of(namer, "%s%s%s%s", brackets[variable->kind].before, is_code ? ":" : "…",
                                 is_code ? variable->name : "", brackets[variable->kind].after);
    } else {
        steps.steps[0] = variable->frame.iseq ? name_frame(namer, variable->frame) : 0;
        steps.steps[steps.steps[0] != 0] = sight_intern_string(&namer->heap->names->catalog, variable->name);
    }
    name(namer, variable->value, steps);
}

static void name_global(void *namer, const char *text, VALUE value)
{
    name(namer, value, (struct sight_reference_name){ .steps = { step_of(namer, "%s", text) } });
}

// A Proc and a Binding begin with their block's self.
static void name_self(struct namer *namer, VALUE closure)
{
    if (strcmp(sight_struct_name(closure), "method") != 0)
        name_by_id(namer, "", rb_intern("self"), sight_load_word((uintptr_t)RTYPEDDATA_DATA(closure), 0));
}

static void name_in_object(void *data)
{
    struct namer *namer = data;
    const struct sight_object *row = sight_graph_at(&namer->heap->graph, namer->object);
    struct sight_variable_visitor visitor = { name_variable, namer };
    VALUE object = (VALUE)row->address;
    enum ruby_value_type type = RB_BUILTIN_TYPE(object);
    if (type == RUBY_T_IMEMO) {
        if (strcmp(sight_internal_name(object), "env") == 0)
            sight_variables_of_environment(object, visitor);
        return;
    }
    if (type == RUBY_T_ICLASS || !RBASIC_CLASS(object))
        return;
    if (type == RUBY_T_CLASS || type == RUBY_T_MODULE) {
        st_table *constants = rb_mod_const_at(object, NULL);
        st_foreach(constants, name_constant, (st_data_t)namer);
        st_free_table(constants);
    }
    rb_ivar_foreach(object, name_instance_variable, (st_data_t)namer);
    if (type == RUBY_T_HASH && RHASH_SIZE(object) <= RECORD_KEYS_MAX)
        rb_hash_stlike_foreach(object, name_value, (st_data_t)namer);
    else if (type == RUBY_T_STRUCT)
        name_members(namer, object);
    else if (row->role == SIGHT_OBJECT_CLOSURE)
        name_self(namer, object);
    if (row->role == SIGHT_OBJECT_THREAD) {
        namer->at_root = sight_thread_is_alive(object);
        sight_variables_of_thread(object, visitor);
    }
}

static void name_top_level(void *namer)
{
    sight_variables_of_top_level((struct sight_variable_visitor){ name_variable, namer });
}

static void name_references(void *data, struct sight_paths *paths, sight_id object)
{
    struct namer *namer = data;
    namer->paths = paths;
    namer->object = object;
    namer->at_root = false;
    if (object == SIGHT_GRAPH_ROOT)
        sight_each_global(name_global, namer);
    else if (object == namer->heap->top_level)
        sight_forked_job_try(name_top_level, namer);
    else if (sight_object_is_real(sight_graph_at(&namer->heap->graph, object)))
        sight_forked_job_try(name_in_object, namer);
}

static sight_id describe(void *data, sight_id id)
{
    struct namer *namer = data;
    const struct sight_object *row = sight_graph_at(&namer->heap->graph, id);
    if (row->role != SIGHT_OBJECT_CLOSURE || !RTEST(rb_obj_is_proc((VALUE)row->address)))
        return 0;
    const void *iseq = rb_proc_get_iseq((VALUE)row->address, NULL);
    struct spelling *spelling = spelling_of(namer, SIGHT_HOLDER_CLOSURE, (uintptr_t)iseq);
    if (!spelling->step && !iseq)
        spelling->step = step_of(namer, SIGHT_HOLDER_CLOSURE);
    if (!spelling->step) {
        const char *path = RSTRING_PTR(rb_iseq_path(iseq));
        const char *slash = *path == '(' ? NULL : strrchr(path, '/');
        spelling->step = step_of(namer, SIGHT_HOLDER_CLOSURE " at %s:%ld", slash ? slash + 1 : path,
                                 FIX2LONG(rb_iseq_first_lineno(iseq)));
    }
    return spelling->step;
}

struct sight_paths *sight_live_heap_paths(struct sight_live_heap *heap)
{
    struct namer namer = { .heap = heap,
                           .spellings = SIGHT_TABLE(struct spelling, offsetof(struct spelling, step)) };
    sight_code_words_init(&namer.code_words);
    struct sight_paths *paths =
        sight_paths_create(&heap->graph, &(struct sight_namer){ name_references, describe, &namer });
    sight_table_deinit(&namer.spellings);
    sight_table_deinit(&namer.code_words);
    return paths;
}
