// RubyGems' `require` begins by taking a Monitor that has no other use, so that is when its search begins.
#include "features/boot/rubygems.h"

#include "base/clock.h"
#include "capture/threads.h"
#include "features/boot/detours.h"

enum {
    SEARCHES = 16 // a search may load files, which have searches of their own
};

// Kept by the control frame of RubyGems' `require`, and good until that frame calls Ruby's.
static struct search {
    uintptr_t frame;
    uint32_t thread;
    uint64_t parent; // the ticket of the step that it is part of
    uint64_t from_ns;
} searches[SEARCHES];

static struct miss {
    struct search search;
    int line; // of RubyGems' first call
    uint64_t asked, charged, spent_ns;
} last_miss;

static VALUE activation_monitor;

static VALUE enter(VALUE self);
static VALUE synchronize(VALUE self);

static struct sight_detour entering = { "enter", 0, (sight_any_function)enter, NULL, { NULL } };
static struct sight_detour synchronizing = {
    "synchronize", 0, (sight_any_function)synchronize, NULL, { NULL }
};

// A search that begins now, in the caller of the running C method.
static struct search search_here(uint64_t parent)
{
    const struct sight_ruby_thread *thread = sight_thread_current();
    uintptr_t top = sight_control_frames_of(thread ? sight_ec_of(thread) : 0).top;
    return top ? (struct search){ top + (uintptr_t)sight_shared.layout.frame.size, thread->serial, parent,
                                  sight_now_ns() }
               : (struct search){ 0 };
}

static struct search *slot_of(uintptr_t frame)
{
    return &searches[frame / (uintptr_t)sight_shared.layout.frame.size % SEARCHES];
}

static void note_search(VALUE monitor)
{
    if (monitor != activation_monitor || !sight_boot_is_followed())
        return;
    const struct sight_boot_step *parent = sight_boot_innermost();
    struct search search = search_here(parent ? parent->ticket : 0);
    *slot_of(search.frame) = search;
}

static VALUE enter(VALUE self)
{
    note_search(self);
    return ((VALUE(*)(VALUE))entering.original)(self);
}

static VALUE synchronize(VALUE self)
{
    note_search(self);
    return ((VALUE(*)(VALUE))synchronizing.original)(self);
}

void sight_rubygems_prepare(void)
{
    ID name = rb_intern("RUBYGEMS_ACTIVATION_MONITOR");
    if (!rb_const_defined_at(rb_mKernel, name))
        return;
    VALUE monitor = rb_const_get_at(rb_mKernel, name);
    rb_gc_register_mark_object(monitor);
    activation_monitor = monitor;
    sight_detour_find(&entering, rb_obj_class(monitor), monitor);
    sight_detour_find(&synchronizing, rb_obj_class(monitor), monitor);
}

void sight_rubygems_follow(bool on)
{
    memset(searches, 0, sizeof searches);
    last_miss = (struct miss){ 0 };
    sight_detour_set(&entering, on);
    sight_detour_set(&synchronizing, on);
}

static bool is_called_by_rubygems(void)
{
    const char *file = rb_sourcefile();
    return file && strstr(file, "/rubygems/core_ext/kernel_require.rb");
}

static bool is_beside(const struct search *search, const struct sight_boot_step *step)
{
    return search->thread == step->thread && search->parent == step->parent_ticket;
}

void sight_rubygems_add_search(struct sight_boot_step *step)
{
    if (!is_called_by_rubygems())
        return;
    uintptr_t frame = search_here(0).frame;
    struct search *search = slot_of(frame);
    if (search->frame == frame && is_beside(search, step)) {
        step->from_ns = SIGHT_MIN(step->from_ns, search->from_ns);
        *search = (struct search){ 0 };
    }
    if (!is_beside(&last_miss.search, step) || last_miss.asked != step->asked)
        return;
    // RubyGems' second call is on a later line, in a rescue clause's frame. Otherwise the program has asked
    // again.
    if (rb_sourceline() > last_miss.line &&
        frame + (uintptr_t)sight_shared.layout.frame.size == last_miss.search.frame) {
        step->from_ns = SIGHT_MIN(step->from_ns, last_miss.search.from_ns);
        struct sight_boot_step *charged = sight_boot_step_of(last_miss.charged);
        if (charged)
            charged->loading_ns = SIGHT_EXCESS(charged->loading_ns, last_miss.spent_ns);
    }
    last_miss = (struct miss){ 0 };
}

void sight_rubygems_missed(const struct sight_boot_step *step, uint64_t charged, uint64_t spent_ns)
{
    if (is_called_by_rubygems())
        last_miss = (struct miss){ { search_here(0).frame, step->thread, step->parent_ticket, step->from_ns },
                                   rb_sourceline(),
                                   step->asked,
                                   charged,
                                   spent_ns };
}

void sight_rubygems_loaded(const struct sight_boot_step *step)
{
    uint64_t spent_ns = sight_now_ns() - step->from_ns;
    for (size_t i = 0; i < SEARCHES; i++)
        searches[i].from_ns += is_beside(&searches[i], step) ? spent_ns : 0;
    last_miss.search.from_ns += is_beside(&last_miss.search, step) ? spent_ns : 0;
}
