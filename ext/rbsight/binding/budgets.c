// GC.stat's count would make a budget flaky. It has other threads' objects, the VM's caches, and the code
// that the first test to need it autoloads. So a hook looks at each object, which is slow and exact.
#include "binding/budgets.h"

#include <ruby/debug.h>
#include <ruby/ractor.h>
#include <ruby/version.h>

#include "base/array.h"
#include "base/table.h"
#include "capture/capture.h"
#include "capture/probe.h"
#include "record/sql.h"

enum {
    DEPTH_MAX = 512,
    TEXT_BYTES_MAX = 2000,
};

struct site {
    uint64_t file_hash, line; // 0 where the stack has only libraries
    uint64_t objects;
    char *file;
};

// One instruction of one frame.
struct instruction {
    uintptr_t frame, pc;
};

struct count {
    VALUE own_directory, library_directories;
    struct sight_table sites;
    // Autoload makes objects of its own around its `require`, in the instruction that looks the constant up.
    struct instruction latest, autoloading;
    sight_id latest_site;
    uint64_t latest_objects; // that `latest` has made in a row
    uintptr_t thread;        // 0 on a Ruby of unknown layout
    uint64_t events;
    bool over; // the block has ended
    VALUE frames[DEPTH_MAX];
    int lines[DEPTH_MAX];
};

static bool starts_with(VALUE text, VALUE prefix)
{
    return RB_TYPE_P(prefix, T_STRING) && RSTRING_LEN(text) >= RSTRING_LEN(prefix) &&
           memcmp(RSTRING_PTR(text), RSTRING_PTR(prefix), (size_t)RSTRING_LEN(prefix)) == 0;
}

static bool contains(VALUE text, const char *part)
{
    return memmem(RSTRING_PTR(text), (size_t)RSTRING_LEN(text), part, strlen(part)) != NULL;
}

static bool is_named(VALUE frame, const char *name)
{
    VALUE own = rb_profile_frame_method_name(frame);
    return RB_TYPE_P(own, T_STRING) && (size_t)RSTRING_LEN(own) == strlen(name) && contains(own, name);
}

// Ruby's own `require`, or that of RubyGems, Bundler, Zeitwerk or Bootsnap; not one such as `params.require`.
static bool loads_code(VALUE frame, VALUE file)
{
    return (is_named(frame, "require") || is_named(frame, "require_relative")) &&
           (NIL_P(file) || contains(file, "/kernel") || contains(file, "/bundled_gems.rb"));
}

static bool is_library(const struct count *count, VALUE file)
{
    for (long i = 0; i < RARRAY_LEN(count->library_directories); i++) {
        if (starts_with(file, RARRAY_AREF(count->library_directories, i)))
            return true;
    }
    return false;
}

static struct sight_control_frames frames_of(const struct count *count)
{
    return sight_control_frames_of(
        count->thread ? sight_load_word(count->thread, sight_shared.layout.thread.ec) : 0);
}

// All zeros in a C method.
static struct instruction running_instruction(const struct count *count)
{
    struct sight_control_frames frames = frames_of(count);
    uintptr_t frame = frames.top;
    frame += frame && is_named(count->frames[0], "const_get") ? (uintptr_t)sight_shared.layout.frame.size : 0;
    uintptr_t pc = frame ? sight_control_frame_code(&frames, frame).pc : 0;
    return (struct instruction){ pc ? frame : 0, pc };
}

static bool is_same(struct instruction a, struct instruction b)
{
    return a.pc && a.pc == b.pc && a.frame == b.frame;
}

// Code is being loaded. If the latest instruction to make objects is still running, they were autoload's.
static void take_back_autoload(struct count *count)
{
    struct instruction latest = count->latest;
    struct sight_control_frames frames = frames_of(count);
    // Older Rubies move the top frame's pc on by a word while the hook runs: see gc.c's gc_event_hook_body.
    if (latest.frame > frames.top &&
        latest.pc - sight_control_frame_code(&frames, latest.frame).pc <= sizeof(VALUE)) {
        ((struct site *)sight_table_row(&count->sites, count->latest_site))->objects -= count->latest_objects;
        count->autoloading = latest;
    }
    count->latest = (struct instruction){ 0 };
}

static void add_to_site(struct count *count, VALUE file, int line)
{
    struct instruction instruction = running_instruction(count);
    if (is_same(instruction, count->autoloading))
        return;
    count->autoloading = (struct instruction){ 0 };
    uint64_t key[] = { NIL_P(file) ? 0 : sight_hash(RSTRING_PTR(file), (size_t)RSTRING_LEN(file)),
                       (uint64_t)line };
    sight_id id = sight_table_intern(&count->sites, key);
    if (!id)
        return;
    struct site *site = sight_table_row(&count->sites, id);
    site->objects++;
    if (!site->file && !NIL_P(file))
        site->file = strndup(RSTRING_PTR(file), (size_t)RSTRING_LEN(file));
    count->latest_objects =
        is_same(instruction, count->latest) && id == count->latest_site ? count->latest_objects + 1 : 1;
    count->latest = instruction;
    count->latest_site = id;
}

// Context: an allocation, so it may make no object.
static void add_object(struct count *count)
{
    int depth = rb_profile_frames(0, DEPTH_MAX, count->frames, count->lines);
    VALUE site_file = Qnil;
    int site_line = 0;
    bool innermost = true, own = false;
    for (int i = 0; i < depth && !is_named(count->frames[i], "count_allocations"); i++) {
        VALUE file = rb_profile_frame_path(count->frames[i]);
        if (loads_code(count->frames[i], file)) {
            take_back_autoload(count);
            return;
        }
        if (NIL_P(file))
            continue;
        own |= innermost && starts_with(file, count->own_directory);
        innermost = false;
        if (NIL_P(site_file) && !is_library(count, file)) {
            site_file = file;
            site_line = count->lines[i];
        }
    }
    if (!own)
        add_to_site(count, site_file, site_line);
}

static void on_new_object(VALUE holder, rb_trace_arg_t *event)
{
    struct count *count = RTYPEDDATA_DATA(holder);
    count->events++;
    VALUE object = rb_tracearg_object(event);
    if (!count->over && RB_BUILTIN_TYPE(object) != RUBY_T_IMEMO && RBASIC(object)->klass)
        add_object(count);
}

static void mark_count(void *data)
{
    const struct count *count = data;
    rb_gc_mark(count->own_directory);
    rb_gc_mark(count->library_directories);
}

static void free_count(void *data)
{
    struct count *count = data;
    for (sight_id id = 1; id <= count->sites.last; id++)
        free(((struct site *)sight_table_row(&count->sites, id))->file);
    sight_table_deinit(&count->sites);
    ruby_xfree(count);
}

static const rb_data_type_t count_type = { .wrap_struct_name = "rbsight/allocation_count",
                                           .function = { .dmark = mark_count, .dfree = free_count } };

static VALUE run_block(VALUE holder)
{
    struct count *count = RTYPEDDATA_DATA(holder);
    rb_yield_values(0);
    // Ruby 3 may stop calling the hook once there has been a Ractor. Then any budget would hold.
    count->over = true;
    uint64_t events = count->events;
    rb_ary_new();
    if (count->events == events)
        rb_raise(rb_path2class("Rbsight::Error"), "allocations cannot be counted after a Ractor has run");
    return Qnil;
}

static VALUE remove_hook(VALUE holder)
{
    rb_thread_remove_event_hook_with_data(rb_thread_current(),
                                          (rb_event_hook_func_t)(void (*)(void))on_new_object, holder);
    return Qnil;
}

// Sampler.count_allocations(own_directory, library_directories) { ... } gives [file, line, objects] for each
// line of the application under which the calling thread has made objects.
static VALUE count_allocations(VALUE self, VALUE own_directory, VALUE library_directories)
{
    (void)self;
    rb_need_block();
    Check_Type(library_directories, T_ARRAY);
    // The hook crashes these Rubies when another Ractor allocates.
    if (RUBY_API_VERSION_CODE < 30300 && rb_funcall(rb_cRactor, rb_intern("count"), 0) != INT2FIX(1))
        rb_raise(rb_path2class("Rbsight::Error"), "allocations cannot be counted while a Ractor runs");
    struct count *count;
    VALUE holder = TypedData_Make_Struct(0, struct count, &count_type, count);
    count->thread = sight_probe_vm(NULL) ? (uintptr_t)RTYPEDDATA_DATA(rb_thread_current()) : 0;
    count->own_directory = own_directory;
    count->library_directories = library_directories;
    count->sites = SIGHT_TABLE(struct site, offsetof(struct site, objects));
    rb_thread_add_event_hook2(rb_thread_current(), (rb_event_hook_func_t)(void (*)(void))on_new_object,
                              RUBY_INTERNAL_EVENT_NEWOBJ, holder,
                              RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    rb_ensure(run_block, holder, remove_hook, holder);
    if (count->sites.failed)
        rb_memerror();
    VALUE rows = rb_ary_new();
    for (sight_id id = 1; id <= count->sites.last; id++) {
        const struct site *site = sight_table_row(&count->sites, id);
        if (site->objects)
            rb_ary_push(rows, rb_ary_new_from_args(3, site->file ? rb_utf8_str_new_cstr(site->file) : Qnil,
                                                   ULL2NUM(site->line), ULL2NUM(site->objects)));
    }
    RB_GC_GUARD(holder);
    return rows;
}

// Sampler.without_values(sql, dialect) gives the text that a recording would have.
static VALUE without_values(VALUE self, VALUE sql, VALUE dialect)
{
    (void)self;
    char text[TEXT_BYTES_MAX];
    unsigned number = NUM2UINT(dialect) % SIGHT_SQL_DIALECTS;
    StringValue(sql);
    size_t size =
        sight_sql_without_values(RSTRING_PTR(sql), (size_t)RSTRING_LEN(sql), number, text, sizeof text);
    return rb_utf8_str_new(text, (long)size);
}

void sight_budgets_define(VALUE sampler)
{
    rb_define_singleton_method(sampler, "count_allocations", count_allocations, 2);
    rb_define_singleton_method(sampler, "without_values", without_values, 2);
}
