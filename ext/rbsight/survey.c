#include "survey.h"

#include "account.h"
#include "base/clock.h"
#include "collector.h"
#include "public_stack.h"
#include "threads.h"

static void note_name(VALUE object, VALUE name)
{
    sight_collector_lock();
    struct sight_tracked *thread = sight_shared.running ? sight_thread_find(object) : NULL;
    struct sight_account *account = thread ? sight_account_of(thread) : NULL;
    if (account) {
        if (RB_TYPE_P(name, T_STRING))
            snprintf(account->name, sizeof account->name, "%.*s", (int)RSTRING_LEN(name), RSTRING_PTR(name));
        account->info.main = object == rb_thread_main();
        account->info.ractor = (uint32_t)(thread->ractor ? thread->ractor + 1 : 0);
        account->described = false;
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
    struct sight_tracked *thread = sight_shared.running ? sight_thread_find(object) : NULL;
    if (thread && sight_account_of(thread)) {
        thread->account->places[SIGHT_PLACE_WAITING] = sight_stacks_name_public(stack);
        thread->account->waiting_for = thread->released_ns;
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
