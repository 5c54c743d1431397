#include "sources/survey.h"

#include "base/clock.h"
#include "capture/threads.h"
#include "collector/collector.h"
#include "collector/thread_log.h"
#include "sources/public_api.h"

static void note_name(VALUE object, VALUE name)
{
    sight_collector_lock();
    struct sight_ruby_thread *thread = sight_shared.running ? sight_thread_find(object) : NULL;
    struct sight_thread_log *log = thread ? sight_thread_log_of(thread) : NULL;
    if (log) {
        if (RB_TYPE_P(name, T_STRING))
            snprintf(log->name, sizeof log->name, "%.*s", (int)RSTRING_LEN(name), RSTRING_PTR(name));
        log->info.main = object == rb_thread_main();
        log->info.ractor = (uint32_t)(thread->ractor ? thread->ractor + 1 : 0);
        log->described = false;
    }
    sight_collector_unlock();
}

static void note_stack(VALUE object)
{
    VALUE backtrace = rb_funcall(object, rb_intern("backtrace"), 0);
    const struct sight_public_stack *stack =
        RB_TYPE_P(backtrace, T_ARRAY) ? sight_public_stack_take(object, backtrace) : NULL;
    if (!stack)
        return;
    sight_collector_lock();
    struct sight_ruby_thread *thread = sight_shared.running ? sight_thread_find(object) : NULL;
    if (thread && sight_thread_log_of(thread)) {
        thread->log->places[SIGHT_PLACE_WAITING] = sight_stacks_name_public(stack);
        thread->log->waiting_for = thread->released_ns;
    }
    sight_collector_unlock();
    sight_public_stack_done();
}

void sight_survey_threads(void)
{
    if (!sight_shared.running || sight_shared.knows_layout)
        return;
    VALUE living = rb_funcall(rb_cThread, rb_intern("list"), 0);
    Check_Type(living, T_ARRAY);
    for (long i = 0; i < RARRAY_LEN(living); i++) {
        VALUE object = RARRAY_AREF(living, i);
        // Older hooks cannot tell that such a thread is one that they will meet.
        if (SIGHT_HAS_THREAD_SCHEDULER && sight_shared.running && !sight_thread_find(object))
            sight_thread_add(object, sight_now_ns());
        if (object != rb_thread_current())
            note_stack(object);
    }
    SIGHT_EACH_THREAD (thread) {
        VALUE object = thread->object;
        if (object)
            note_name(object, rb_funcall(object, rb_intern("name"), 0));
    }
}
