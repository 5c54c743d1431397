#include "features/memory/ruby_versions.h"

#include <dlfcn.h>
#include <ruby/ractor.h>
#include <ruby/version.h>

#include "capture/probe.h"

struct gc_fact {
    ID name;
    VALUE value;
};

// CRuby exports these for its objspace extension, each in some versions: see internal/gc.h. NULL when absent.
static struct {
    size_t (*memsize_of)(VALUE object);
    size_t (*slot_size)(VALUE object);
    int (*is_marked)(VALUE object);
    size_t (*gc_flags)(VALUE object, ID *flags, size_t max);
    struct gc_fact *(*metadata)(VALUE object);
    const char *(*gc_name)(void);
} exported;

static VALUE allocations_key, major_gcs_key;
static ID marked_id;
static bool had_ractors;
static void (*warn_of_ractor)(const char *reason);

static void ignore_event(VALUE unused, rb_trace_arg_t *event)
{
    (void)unused, (void)event;
}

#if SIGHT_HAS_THREAD_SCHEDULER

static const char ractor_problem[] =
    "Memory is not profiled once a Ractor has been made: Ruby's allocation counter and hooks cannot be "
    "relied on with Ractors.";

static bool has_ractors(void)
{
    return rb_funcall(rb_cRactor, rb_intern("count"), 0) != INT2FIX(1);
}

static void find_slow_path_bit(struct sight_hook *idle_hook)
{
    (void)idle_hook;
}

static void restore_fast_path(void)
{
}

#else

static const char ractor_problem[] = "Memory is not profiled once a Ractor has been made: with Ractors, "
                                     "allocation and GC hooks can crash Ruby 3.1 and 3.2.";

extern void *ruby_single_main_ractor;
extern rb_event_flag_t ruby_vm_event_flags;

// These Rubies send every allocation down the slow path while any GC hook is set, although only the
// allocation hook needs that, as 3.3 has it. gc.c keeps the switch, `has_hook`, among the bit fields just
// before `hook_events`. It is only touched after both have been seen to follow a hook.
static uint32_t *objspace_flags;
static uint32_t slow_path_bit;

static bool has_ractors(void)
{
    return !ruby_single_main_ractor;
}

static void find_slow_path_bit(struct sight_hook *idle_hook)
{
    struct sight_vm *vm = sight_probe_vm(NULL);
    uint32_t *objspace = vm ? (uint32_t *)(uintptr_t)sight_vm_objspace(vm) : NULL;
    uint32_t hooked[16];
    if (!objspace || objspace_flags)
        return;
    sight_hook_set(idle_hook, true);
    memcpy(hooked, objspace, sizeof hooked);
    sight_hook_set(idle_hook, false);
    for (size_t i = 0; i + 1 < SIGHT_COUNT(hooked); i++) {
        uint32_t cleared = hooked[i] ^ objspace[i];
        if (hooked[i + 1] == idle_hook->event && !objspace[i + 1] && __builtin_popcount(cleared) == 1 &&
            hooked[i] & cleared) {
            objspace_flags = &objspace[i];
            slow_path_bit = cleared;
        }
    }
}

static void restore_fast_path(void)
{
    if (objspace_flags && !(ruby_vm_event_flags & RUBY_INTERNAL_EVENT_NEWOBJ))
        *objspace_flags &= ~slow_path_bit;
}

#endif

void sight_hook_set(struct sight_hook *hook, bool on)
{
    rb_event_hook_func_t function = (rb_event_hook_func_t)(void (*)(void))hook->run;
    if (hook->on == on)
        return;
    if (on)
        rb_add_event_hook2(function, hook->event, Qnil,
                           RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    else
        rb_remove_event_hook(function);
    hook->on = on;
    restore_fast_path();
}

#if RUBY_API_VERSION_CODE < 30200

static bool yjit_enabled;

void sight_ruby_look_for_yjit(void)
{
    VALUE ruby_vm = rb_const_get(rb_cObject, rb_intern("RubyVM"));
    yjit_enabled = rb_const_defined_at(ruby_vm, rb_intern("YJIT")) &&
                   RTEST(rb_funcall(rb_const_get_at(ruby_vm, rb_intern("YJIT")), rb_intern("enabled?"), 0));
}

// While a TracePoint is on, as Zeitwerk's is, each change makes 3.1's YJIT walk the heap and drop all its
// code.
bool sight_hooks_must_stay(void)
{
    return yjit_enabled && ruby_vm_event_flags & RUBY_EVENT_TRACEPOINT_ALL;
}

#else

void sight_ruby_look_for_yjit(void)
{
}

bool sight_hooks_must_stay(void)
{
    return false;
}

#endif

const char *sight_ruby_alloc_problem(void)
{
    static struct sight_hook idle_hook = { .event = RUBY_INTERNAL_EVENT_GC_END_MARK, .run = ignore_event };
    exported.memsize_of = dlsym(RTLD_DEFAULT, "rb_obj_memsize_of");
    exported.slot_size = dlsym(RTLD_DEFAULT, "rb_gc_obj_slot_size");
    exported.is_marked = dlsym(RTLD_DEFAULT, "rb_objspace_marked_object_p");
    exported.gc_flags = dlsym(RTLD_DEFAULT, "rb_obj_gc_flags");
    exported.metadata = dlsym(RTLD_DEFAULT, "rb_gc_object_metadata");
    exported.gc_name = dlsym(RTLD_DEFAULT, "rb_gc_active_gc_name");
    if (!exported.memsize_of || (exported.gc_name && strcmp(exported.gc_name(), "default") != 0))
        return "Memory is not profiled: that needs Ruby's default garbage collector.";
    if (!sight_shared.knows_layout)
        return "Memory is not profiled: this rbsight does not know this Ruby's layout.";
    if (!warn_of_ractor)
        return "Memory is not profiled: Ractor.new, after which that is unsafe, could not be watched.";
    if (had_ractors)
        return ractor_problem;
    allocations_key = ID2SYM(rb_intern("total_allocated_objects"));
    major_gcs_key = ID2SYM(rb_intern("major_gc_count"));
    // The first call makes Symbols, which it must not do inside the GC.
    sight_ruby_allocations();
    find_slow_path_bit(&idle_hook);
    return NULL;
}

const char *sight_ruby_heap_problem(void)
{
    if (!exported.is_marked && !exported.gc_flags && !exported.metadata)
        return "Live objects are not followed: this Ruby does not tell which objects survive a GC.";
    marked_id = rb_intern("marked");
    // The first call makes Symbols, as above.
    sight_object_marked(rb_cObject);
    return NULL;
}

static VALUE new_ractor(int argc, VALUE *argv, VALUE self)
{
    (void)self;
    if (!had_ractors && warn_of_ractor) {
        had_ractors = true;
        warn_of_ractor(ractor_problem);
    }
    return rb_call_super_kw(argc, argv, RB_PASS_CALLED_KEYWORDS);
}

void sight_ruby_define_ractor_watch(VALUE sampler)
{
    rb_define_method(rb_define_module_under(sampler, "RactorWatch"), "new", new_ractor, -1);
}

void sight_ruby_watch_ractors(void (*warn)(const char *reason))
{
    if (!warn_of_ractor) {
        rb_prepend_module(rb_singleton_class(rb_cRactor), rb_path2class("Rbsight::Sampler::RactorWatch"));
        warn_of_ractor = warn;
    }
    had_ractors |= has_ractors();
}

uint64_t sight_ruby_allocations(void)
{
    return rb_gc_stat(allocations_key);
}

uint64_t sight_ruby_major_gcs(void)
{
    return rb_gc_stat(major_gcs_key);
}

bool sight_object_marked(VALUE object)
{
    if (exported.is_marked)
        return exported.is_marked(object);
    bool marked = false;
    if (exported.gc_flags) {
        ID flags[8];
        for (size_t count = exported.gc_flags(object, flags, SIGHT_COUNT(flags)); count--;)
            marked |= flags[count] == marked_id;
    } else {
        for (const struct gc_fact *fact = exported.metadata(object); fact->name; fact++)
            marked |= fact->name == marked_id;
    }
    return marked;
}

bool sight_object_is_foreign(VALUE object)
{
    enum ruby_value_type type = RB_BUILTIN_TYPE(object);
    return (type == RUBY_T_DATA || type == RUBY_T_FILE) && RBASIC_CLASS(object);
}

size_t sight_object_slot_bytes(VALUE object)
{
    enum {
        ONLY_SLOT_SIZE = 5 * sizeof(VALUE)
    };
    return exported.slot_size ? exported.slot_size(object) : ONLY_SLOT_SIZE;
}

size_t sight_object_bytes(VALUE object, bool at_safepoint)
{
    switch (RB_BUILTIN_TYPE(object)) {
    // Ruby reads their sizes from fields that the GC reads too, so even one that is half built will do.
    case RUBY_T_STRING:
    case RUBY_T_ARRAY:
    case RUBY_T_HASH:
    case RUBY_T_OBJECT:
    case RUBY_T_STRUCT:
    case RUBY_T_BIGNUM:
    case RUBY_T_MATCH:
    case RUBY_T_REGEXP:
        return exported.memsize_of(object);
    default:
        if (at_safepoint && sight_object_is_foreign(object))
            return exported.memsize_of(object);
        return sight_object_slot_bytes(object);
    }
}
