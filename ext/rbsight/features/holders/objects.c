#include "features/holders/objects.h"

#include <ctype.h>

#include "features/holders/ruby_internals.h"
#include "features/holders/variables.h"
#include "os/helper/forked_job.h"
#include "profile/holder_steps.h"

enum {
    LOOKAHEAD = 8,
    HIDES_FINALIZERS = RUBY_API_VERSION_CODE >= 30400,
};

struct class_name {
    VALUE klass;
    sight_id name;
    bool known;
};

struct category {
    struct sight_live_heap *heap;
    const char *name;
    bool has_returned;
};

static VALUE object_at(const struct sight_live_heap *heap, sight_id id)
{
    return (VALUE)sight_graph_at(&heap->graph, id)->address;
}

static void refer(VALUE object, void *data)
{
    struct sight_live_heap *heap = data;
    sight_graph_refer(&heap->graph, heap->searched, sight_graph_intern(&heap->graph, object));
}

static void refer_to_variable(void *heap, const struct sight_variable *variable)
{
    refer(variable->value, heap);
}

static sight_id name_of_module(struct sight_live_heap *heap, VALUE module)
{
    return RB_TYPE_P(module, T_CLASS) && RB_FL_TEST(module, RUBY_FL_SINGLETON)
               ? 0
               : sight_vm_name_class(heap->names->vm, &heap->names->catalog, module);
}

// That of the nearest class that has one.
static sight_id name_of_class(struct sight_live_heap *heap, VALUE klass)
{
    struct class_name *row = sight_table_upsert(&heap->class_names, &klass);
    if (!row)
        return 0;
    for (; !row->known && !row->name && RTEST(klass); klass = rb_class_get_superclass(klass))
        row->name = RB_TYPE_P(klass, T_CLASS) ? name_of_module(heap, klass) : 0;
    row->known = true;
    return row->name;
}

static enum sight_role role_of(VALUE object)
{
    switch (RB_BUILTIN_TYPE(object)) {
    // A stale word on a stack may lead to these.
    case RUBY_T_NONE:
    case RUBY_T_MOVED:
    case RUBY_T_ZOMBIE:
        return SIGHT_OBJECT_UNKNOWN;
    case RUBY_T_STRING:
        return SIGHT_OBJECT_STRING;
    case RUBY_T_ARRAY:
    case RUBY_T_HASH:
        return RBASIC_CLASS(object) ? SIGHT_OBJECT_COLLECTION : SIGHT_OBJECT_ELEMENTS;
    case RUBY_T_IMEMO:
        return sight_role_of_internal(sight_internal_name(object));
    case RUBY_T_ICLASS:
    case RUBY_T_NODE:
        return SIGHT_OBJECT_CODE;
    case RUBY_T_CLASS:
        return RB_FL_TEST(object, RUBY_FL_SINGLETON) ? SIGHT_OBJECT_SINGLETON : SIGHT_OBJECT_PLAIN;
    case RUBY_T_DATA:
        return sight_role_of_data(sight_struct_name(object), RBASIC_CLASS(object));
    default:
        return SIGHT_OBJECT_PLAIN;
    }
}

// A buffer doubles at ever longer intervals. Only the part that is used shows whether it still grows.
static uint32_t spare_bytes_of(VALUE object, uint64_t bytes)
{
    enum {
        LARGE_BYTES = 64 << 10,
        HASH_ENTRY_BYTES = 3 * sizeof(VALUE),
    };
    uint64_t used = bytes < LARGE_BYTES           ? bytes
                    : RB_TYPE_P(object, T_STRING) ? (uint64_t)RSTRING_LEN(object)
                    : RB_TYPE_P(object, T_ARRAY)  ? (uint64_t)RARRAY_LEN(object) * sizeof(VALUE)
                    : RB_TYPE_P(object, T_HASH)   ? (uint64_t)RHASH_SIZE(object) * HASH_ENTRY_BYTES
                                                  : bytes;
    return (uint32_t)SIGHT_MIN(SIGHT_EXCESS(bytes, used), (uint64_t)UINT32_MAX);
}

static void classify(void *data)
{
    struct sight_live_heap *heap = data;
    struct sight_object *row = sight_graph_at(&heap->graph, heap->searched);
    VALUE object = (VALUE)row->address;
    enum ruby_value_type type = RB_BUILTIN_TYPE(object);
    row->name = type == RUBY_T_CLASS || type == RUBY_T_MODULE ? name_of_module(heap, object) : 0;
    row->role = row->name ? SIGHT_OBJECT_MODULE : role_of(object);
    if (row->role == SIGHT_OBJECT_UNKNOWN)
        return;
    if (!row->name && type != RUBY_T_IMEMO && type != RUBY_T_NODE && type != RUBY_T_ICLASS)
        row->name = name_of_class(heap, RBASIC_CLASS(object));
    row->bytes = rb_obj_memsize_of(object);
    uint64_t unused = row->role == SIGHT_OBJECT_THREAD ? sight_unused_stack_bytes(object) : 0;
    row->bytes -= unused < row->bytes ? unused : 0;
    row->spare_bytes = spare_bytes_of(object, row->bytes);
}

bool sight_thread_is_alive(VALUE thread)
{
    if (strcmp(sight_struct_name(thread), "VM/thread") != 0 || !RTYPEDDATA_DATA(thread))
        return false;
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t ec = sight_load_word((uintptr_t)RTYPEDDATA_DATA(thread), layout->thread.ec);
    return ec && sight_load_word(ec, layout->ec.vm_stack);
}

static int refer_to_instance_variable(ID name, VALUE value, st_data_t heap)
{
    if (rb_is_instance_id(name) && !RB_SPECIAL_CONST_P(value))
        refer(value, (void *)heap);
    return ST_CONTINUE;
}

// A thread refers to its variables, and to a stand-in for all else that it marks.
static void search_thread(struct sight_live_heap *heap, VALUE thread)
{
    sight_id id = heap->searched;
    sight_id rest = sight_graph_stand_in(&heap->graph, SIGHT_OBJECT_NAMELESS, NULL);
    heap->searched = rest;
    rb_objspace_reachable_objects_from(thread, refer, heap);
    heap->searched = id;
    sight_graph_refer(&heap->graph, id, rest);
    if (sight_thread_is_alive(thread))
        sight_graph_add_root(&heap->graph, id);
    rb_ivar_foreach(thread, refer_to_instance_variable, (st_data_t)heap);
    sight_variables_of_thread(thread, (struct sight_variable_visitor){ refer_to_variable, heap });
}

static void search(void *data)
{
    struct sight_live_heap *heap = data;
    enum sight_role role = sight_graph_at(&heap->graph, heap->searched)->role;
    if (role == SIGHT_OBJECT_THREAD)
        search_thread(heap, object_at(heap, heap->searched));
    else if (role != SIGHT_OBJECT_UNKNOWN)
        rb_objspace_reachable_objects_from(object_at(heap, heap->searched), refer, heap);
    // The VM's table of Symbols marks a Symbol's text, for as long as the Symbol lives.
    if (RB_DYNAMIC_SYM_P(object_at(heap, heap->searched)))
        refer(rb_sym2str(object_at(heap, heap->searched)), heap);
}

static void add_root(const char *name, VALUE object, void *data)
{
    struct category *category = data;
    if (category->has_returned && strcmp(name, "machine_context") == 0)
        return;
    if (!category->name || strcmp(name, category->name) != 0)
        category->heap->searched = sight_graph_add_category(&category->heap->graph, name);
    category->name = name;
    refer(object, category->heap);
}

static VALUE read_global(VALUE name)
{
    return rb_gv_get((const char *)name);
}

void sight_each_global(void (*visit)(void *context, const char *name, VALUE value), void *context)
{
    VALUE names = rb_f_global_variables();
    for (long i = 0; i < RARRAY_LEN(names); i++) {
        const char *name = rb_id2name(rb_sym2id(RARRAY_AREF(names, i)));
        // Those that are punctuation are computed, and this one opens the next file of ARGV.
        if (!name || strlen(name) < 2 || (ispunct((unsigned char)name[1]) && (name[1] != '_' || !name[2])) ||
            strcmp(name, "$FILENAME") == 0)
            continue;
        int raised;
        VALUE value = rb_protect(read_global, (VALUE)name, &raised);
        if (!raised && !RB_SPECIAL_CONST_P(value))
            visit(context, name, value);
    }
}

static void add_global(void *data, const char *name, VALUE value)
{
    (void)name;
    struct sight_live_heap *heap = data;
    sight_id id = sight_graph_find(&heap->graph, value);
    if (id)
        sight_graph_add_root(&heap->graph, id);
}

static void search_top_level(void *heap)
{
    sight_variables_of_top_level((struct sight_variable_visitor){ refer_to_variable, heap });
}

static void search_from(struct sight_live_heap *heap, sight_id first)
{
    const struct sight_graph *graph = &heap->graph;
    for (sight_id id = first; id <= graph->last && !graph->failed; id++) {
        __builtin_prefetch((const void *)object_at(heap, SIGHT_MIN(id + LOOKAHEAD, graph->last)));
        if (object_at(heap, id) & 1)
            continue;
        heap->searched = id;
        bool measured = sight_forked_job_try(classify, heap);
        heap->faults += !sight_forked_job_try(search, heap) || !measured;
    }
}

// From Ruby 3.4 on, the GC marks its table of finalizers without telling anyone. gc/default/default.c keeps
// an object's in a hidden Array, after its id.
static int find_finalizers(void *start, void *end, size_t stride, void *data)
{
    struct sight_live_heap *heap = data;
    for (VALUE list = (VALUE)start; list < (VALUE)end; list += stride) {
        if (RB_BUILTIN_TYPE(list) != RUBY_T_ARRAY || RBASIC_CLASS(list) ||
            RB_FL_TEST_RAW(list, RUBY_ELTS_SHARED) || !RARRAY_LEN(list) ||
            sight_graph_find(&heap->graph, list))
            continue;
        long first = RB_FIXNUM_P(RARRAY_AREF(list, 0));
        for (long i = first;
             i < RARRAY_LEN(list) &&
             sight_role_of_data(sight_struct_name(RARRAY_AREF(list, i)), true) == SIGHT_OBJECT_CLOSURE;
             i++)
            refer(RARRAY_AREF(list, i), heap);
    }
    return 0;
}

bool sight_live_heap_init(struct sight_live_heap *heap, struct sight_names *names, bool has_returned)
{
    *heap = (struct sight_live_heap){ .names = names,
                                      .class_names = SIGHT_TABLE(struct class_name, sizeof(VALUE)) };
    struct sight_graph *graph = &heap->graph;
    if (!sight_graph_init(graph, &names->catalog))
        return false;
    graph->knows_spare_bytes = true;
    heap->searched = heap->top_level =
        sight_graph_stand_in(graph, SIGHT_OBJECT_THREAD, SIGHT_HOLDER_TOP_LEVEL);
    sight_graph_add_root(graph, heap->top_level);
    heap->faults += !sight_forked_job_try(search_top_level, heap);
    rb_objspace_reachable_objects_from_root(add_root,
                                            &(struct category){ .heap = heap, .has_returned = has_returned });
    search_from(heap, 1);
    if (HIDES_FINALIZERS && !graph->failed) {
        sight_id first = heap->searched = sight_graph_add_category(graph, "finalizers");
        rb_objspace_each_objects(find_finalizers, heap);
        search_from(heap, first);
    }
    sight_each_global(add_global, heap);
    return sight_graph_finish(graph) && !heap->class_names.failed;
}
