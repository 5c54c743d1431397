#include "capture/given_names.h"

#include "capture/threads.h"

static char *name_of(const struct sight_ruby_thread *thread)
{
    return ((struct sight_thread_room *)thread->frames)->name;
}

void sight_given_name_set(struct sight_ruby_thread *thread, VALUE name)
{
    bool given = RB_TYPE_P(name, T_STRING);
    thread->name_changes++;
    snprintf(name_of(thread), SIGHT_THREAD_NAME_BYTES, "%.*s",
             given ? (int)SIGHT_MIN(RSTRING_LEN(name), (long)SIGHT_THREAD_NAME_BYTES) : 0,
             given ? RSTRING_PTR(name) : "");
    thread->name_changes++;
}

bool sight_given_name_get(struct sight_ruby_thread *thread, char name[SIGHT_THREAD_NAME_BYTES])
{
    uint32_t changes = thread->name_changes;
    memcpy(name, name_of(thread), SIGHT_THREAD_NAME_BYTES);
    // The room may hold the name of the slot's last thread.
    name[changes ? SIGHT_THREAD_NAME_BYTES - 1 : 0] = '\0';
    atomic_thread_fence(memory_order_acquire);
    return changes % 2 == 0 && changes == thread->name_changes;
}

static VALUE set_name(VALUE self, VALUE name)
{
    VALUE given = rb_call_super(1, &name);
    struct sight_ruby_thread *thread = sight_shared.running ? sight_thread_find(self) : NULL;
    if (thread)
        sight_given_name_set(thread, given);
    return given;
}

void sight_given_names_define(VALUE sampler)
{
    rb_define_method(rb_define_module_under(sampler, "ThreadNames"), "name=", set_name, 1);
}

void sight_given_names_watch(void)
{
    static bool watching;
    if (!watching && !RB_OBJ_FROZEN(rb_cThread))
        rb_prepend_module(rb_cThread, rb_path2class("Rbsight::Sampler::ThreadNames"));
    watching = true;
}
