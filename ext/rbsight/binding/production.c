#include "binding/production.h"

#include <ruby/vm.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "binding/labels.h"
#include "binding/sampler.h"
#include "binding/subscriptions.h"
#include "capture/threads.h"
#include "sinks/sinks.h"

// Continuous mode's, which outlast its session: uploads go on while it is paused.
static struct {
    struct sight_directory_plan *plan;
    struct sight_push_tally *tally; // shared with forked children
    pid_t planned_in;
    bool ends_with_vm;
} continuous;

static void log_line(const char *line)
{
    dprintf(STDERR_FILENO, "rbsight: %s\n", line);
}

static void *release_plan(void *plan)
{
    sight_directory_plan_release(plan);
    return NULL;
}

// The sampler has shut down by now, and written the rest of the period.
static void at_vm_exit(ruby_vm_t *vm)
{
    (void)vm;
    sight_directory_plan_release(continuous.plan);
}

static struct sight_uploader *
create_uploader(const char *destination, const struct sight_directory_plan *plan, struct sight_error *err)
{
    void *page =
        mmap(NULL, sizeof *continuous.tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        sight_fail_memory(err);
        return NULL;
    }
    continuous.tally = page;
    struct sight_uploader_options options = { .destination = destination,
                                              .directory = plan->directory,
                                              .scan_interval_ns =
                                                  SIGHT_MIN(plan->period_ns, 15 * SIGHT_SECOND),
                                              .tally = continuous.tally,
                                              .log = log_line };
    return sight_uploader_create(&options, err);
}

static VALUE setting(VALUE hash, const char *key)
{
    return rb_hash_lookup(hash, ID2SYM(rb_intern(key)));
}

static const char *text_setting(VALUE hash, const char *key)
{
    VALUE text = setting(hash, key);
    return NIL_P(text) ? "" : StringValueCStr(text);
}

static struct sight_directory_plan *create_plan(VALUE settings)
{
    Check_Type(settings, T_HASH);
    uint64_t max_bytes = NUM2ULL(setting(settings, "max_size"));
    struct sight_directory_plan *plan = sight_directory_plan_create(
        text_setting(settings, "dir"), text_setting(settings, "service"), text_setting(settings, "resource"));
    if (!plan)
        rb_memerror();
    plan->max_bytes = max_bytes;
    return plan;
}

// Sampler.end_periods: due after that session has stopped.
static VALUE end_periods(VALUE self)
{
    (void)self;
    struct sight_directory_plan *plan = continuous.plan;
    if (plan && !sight_sampler_session_of(&sight_periods_sink)) {
        continuous.plan = NULL;
        rb_thread_call_without_gvl(release_plan, plan, NULL, NULL);
    }
    return Qnil;
}

// Sampler.plan_periods(settings): due before the session. Returns why it cannot push, or nil.
static VALUE plan_periods(VALUE self, VALUE settings)
{
    (void)self;
    if (!continuous.ends_with_vm)
        ruby_vm_at_exit(at_vm_exit);
    continuous.ends_with_vm = true;
    // The thread that made a parent's plan is not here to go on with it.
    if (continuous.plan &&
        (continuous.planned_in == getpid() || sight_sampler_session_of(&sight_periods_sink)))
        rb_raise(rb_path2class("Rbsight::Error"), "another thread has just started it");
    continuous.planned_in = getpid();
    struct sight_directory_plan *plan = continuous.plan = create_plan(settings);
    plan->period_ns = (uint64_t)(NUM2DBL(setting(settings, "period")) * SIGHT_SECOND);
    plan->budget = NUM2DBL(setting(settings, "budget")) / 100;
    const char *destination = text_setting(settings, "push");
    struct sight_error err = { 0 };
    continuous.tally = NULL;
    plan->uploader = *destination ? create_uploader(destination, plan, &err) : NULL;
    return err.code ? rb_utf8_str_new_cstr(err.message) : Qnil;
}

// Sampler.subscribe_periods(options). With nil, it only raises unless recordings can be written.
static VALUE subscribe_periods(VALUE self, VALUE options)
{
    (void)self;
    if (!continuous.plan)
        rb_raise(rb_path2class("Rbsight::Error"), "another thread has just stopped it");
    struct sight_outlet *outlet =
        sight_directory_outlet_create(continuous.plan, "the recording pauses until it can be written again");
    return sight_subscribe(options, &sight_periods_sink, continuous.plan, outlet);
}

// Sampler.period_counts: [rate, sent, dropped, retries]
static VALUE period_counts(VALUE self)
{
    (void)self;
    static const struct sight_push_tally none;
    const struct sight_push_tally *counts = continuous.tally ? continuous.tally : &none;
    const struct sight_session *session = sight_sampler_session_of(&sight_periods_sink);
    unsigned rate_hz = 0;
    if (session && !sight_outbox_failed(session->asked.outbox, &(struct sight_error){ 0 })) {
        sight_collector_lock(sight_sampler_collector());
        rate_hz = session->rate_hz;
        sight_collector_unlock(sight_sampler_collector());
    }
    return rb_ary_new_from_args(4, UINT2NUM(rate_hz), ULL2NUM(counts->sent), ULL2NUM(counts->dropped),
                                ULL2NUM(counts->retries));
}

// Sampler.subscribe_recent(settings, options)
static VALUE subscribe_recent(VALUE self, VALUE settings, VALUE options)
{
    (void)self;
    struct sight_directory_plan *plan = create_plan(settings);
    struct sight_outlet *outlet = sight_directory_outlet_create(plan, "a slow request was not kept");
    sight_directory_plan_release(plan);
    return sight_subscribe(options, &sight_recent_sink, NULL, outlet);
}

// The collector may be reading a library's debug information, and other threads must not wait for that. The
// session can stop while they run.
static struct sight_session *lock_recent_session(void)
{
    struct sight_session *session;
    while ((session = sight_sampler_session_of(&sight_recent_sink)) &&
           pthread_mutex_trylock(&sight_sampler_collector()->lock) != 0)
        rb_thread_wait_for((struct timeval){ .tv_usec = 1000 });
    return session;
}

// Sampler.keep_slow(name, note, started_ns, place, displaces): saves what this thread has done since then,
// and says whether it could.
static VALUE keep_slow(VALUE self, VALUE name, VALUE note, VALUE started_ns, VALUE place, VALUE displaces)
{
    (void)self;
    struct sight_slow_request request = { .from_ns = NUM2ULL(started_ns),
                                          .tag = StringValueCStr(name),
                                          .note = StringValueCStr(note),
                                          .place = NUM2UINT(place),
                                          .displaces = RTEST(displaces) };
    char labels[SIGHT_LABEL_BYTES_MAX];
    size_t size = sight_labels_copy(rb_thread_current(), labels, sizeof labels);
    struct sight_session *session = lock_recent_session();
    if (!session)
        return Qfalse;
    struct sight_collector *collector = sight_sampler_collector();
    const struct sight_ruby_thread *thread = sight_thread_current();
    request.labels = sight_names_label_text(collector->names, labels, size);
    bool sent = thread && sight_recent_save(collector, session, thread, &request);
    sight_collector_unlock(collector);
    RB_GC_GUARD(name);
    RB_GC_GUARD(note);
    return sent ? Qtrue : Qfalse;
}

void sight_production_define(VALUE sampler)
{
    rb_define_singleton_method(sampler, "plan_periods", plan_periods, 1);
    rb_define_singleton_method(sampler, "subscribe_periods", subscribe_periods, 1);
    rb_define_singleton_method(sampler, "end_periods", end_periods, 0);
    rb_define_singleton_method(sampler, "period_counts", period_counts, 0);
    rb_define_singleton_method(sampler, "subscribe_recent", subscribe_recent, 2);
    rb_define_singleton_method(sampler, "keep_slow", keep_slow, 5);
}
