#include "binding/production.h"

#include <ruby/vm.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "binding/labels.h"
#include "capture/threads.h"
#include "collector/collector.h"
#include "collector/names.h"
#include "collector/thread_list.h"
#include "record/spool.h"
#include "sinks/periods.h"
#include "sinks/recent.h"

static struct sight_push_tally *tally; // shared with forked children

_Noreturn static void raise_error(const struct sight_error *err)
{
    rb_raise(rb_path2class("Rbsight::Error"), "%s", err->message);
}

static uint64_t nanoseconds(VALUE seconds)
{
    double number = NUM2DBL(seconds);
    return number > 0 && number < 1e10 ? (uint64_t)(number * 1e9) : 0;
}

static void log_line(const char *line)
{
    struct sight_buffer text = { 0 };
    sight_buffer_printf(&text, "rbsight: %s\n", line);
    ssize_t written = write(STDERR_FILENO, text.bytes, text.size);
    (void)written;
    sight_buffer_deinit(&text);
}

static struct sight_uploader *replace_plan(struct sight_period_plan plan, struct sight_uploader *uploader)
{
    sight_collector_lock();
    struct sight_uploader *old = sight_periods_plan(plan, uploader);
    sight_collector_unlock();
    return old;
}

static void *finish_uploads(void *uploader)
{
    if (uploader)
        sight_uploader_finish(uploader);
    return NULL;
}

// The sampler has shut down by now, and written the rest of the period.
static void at_vm_exit(ruby_vm_t *vm)
{
    (void)vm;
    if (!sight_collector_try_lock())
        return;
    struct sight_session *session = sight_session_in_role(SIGHT_ROLE_PERIODS);
    if (session)
        sight_sessions_remove(session);
    sight_collector_unlock();
    finish_uploads(replace_plan((struct sight_period_plan){ 0 }, NULL));
}

static struct sight_uploader *create_uploader(const char *destination, const struct sight_period_plan *plan,
                                              struct sight_error *err)
{
    if (!sight_uploader_create) {
        sight_fail(
            err, SIGHT_UNSUPPORTED,
            "this rbsight was built without libcurl; install libcurl4-openssl-dev, then the gem again");
        return NULL;
    }
    void *page = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        sight_fail_memory(err);
        return NULL;
    }
    tally = page;
    struct sight_uploader_options options = { destination,     NULL,
                                              plan->directory, SIGHT_MIN(plan->period_ns, 15 * SIGHT_SECOND),
                                              tally,           log_line };
    return sight_uploader_create(&options, err);
}

static VALUE setting(VALUE hash, const char *key)
{
    return rb_hash_fetch(hash, ID2SYM(rb_intern(key)));
}

static const char *text_setting(VALUE hash, const char *key)
{
    VALUE text = setting(hash, key);
    return NIL_P(text) ? "" : StringValueCStr(text);
}

// Sampler.check_directory(path): raises unless recordings can be written there.
static VALUE check_directory(VALUE self, VALUE path)
{
    (void)self;
    struct sight_appender file;
    struct sight_error err;
    if (!sight_spool_begin(StringValueCStr(path), NULL, &file, &err))
        raise_error(&err);
    sight_spool_end(&file);
    return Qnil;
}

// Sampler.plan_periods(settings): due before a session in that role. Returns why it cannot push, or nil.
static VALUE plan_periods(VALUE self, VALUE settings)
{
    (void)self;
    static bool hooked;
    if (!hooked)
        ruby_vm_at_exit(at_vm_exit);
    hooked = true;
    Check_Type(settings, T_HASH);
    if (sight_session_in_role(SIGHT_ROLE_PERIODS))
        rb_raise(rb_path2class("Rbsight::Error"), "another thread has just started it");
    struct sight_period_plan plan = { .period_ns = nanoseconds(setting(settings, "period")),
                                      .max_bytes = NUM2ULL(setting(settings, "max_size")),
                                      .budget = NUM2DBL(setting(settings, "budget")) / 100 };
    plan.directory = (strdup)(text_setting(settings, "dir"));
    plan.service = (strdup)(text_setting(settings, "service"));
    plan.resource = (strdup)(text_setting(settings, "resource"));
    if (!plan.directory || !plan.service || !plan.resource)
        rb_memerror();
    const char *destination = text_setting(settings, "push");
    struct sight_error err = { 0 };
    tally = NULL;
    finish_uploads(replace_plan(plan, *destination ? create_uploader(destination, &plan, &err) : NULL));
    return err.code ? rb_utf8_str_new_cstr(err.message) : Qnil;
}

// Sampler.end_periods: due after that session has stopped. One that another thread has started keeps its
// plan.
static VALUE end_periods(VALUE self)
{
    (void)self;
    if (sight_session_in_role(SIGHT_ROLE_PERIODS))
        return Qnil;
    struct sight_uploader *uploader = replace_plan((struct sight_period_plan){ 0 }, NULL);
    rb_thread_call_without_gvl(finish_uploads, uploader, NULL, NULL);
    return Qnil;
}

// Sampler.period_counts: [rate, sent, dropped, retries]
static VALUE period_counts(VALUE self)
{
    (void)self;
    static const struct sight_push_tally none;
    const struct sight_push_tally *counts = tally ? tally : &none;
    sight_collector_lock();
    const struct sight_session *session = sight_session_in_role(SIGHT_ROLE_PERIODS);
    unsigned rate_hz = session && session->writer ? session->options.rate_hz : 0;
    sight_collector_unlock();
    return rb_ary_new_from_args(4, UINT2NUM(rate_hz), ULL2NUM(counts->sent), ULL2NUM(counts->dropped),
                                ULL2NUM(counts->retries));
}

static void save_backlog(const struct sight_appender *file, VALUE threads, uint64_t from_ns,
                         struct sight_error *err)
{
    VALUE text = sight_labels_of(rb_thread_current());
    sight_collector_lock();
    const struct sight_session *source = sight_session_in_role(SIGHT_ROLE_BACKLOG);
    const struct sight_ruby_thread *thread = sight_thread_current();
    struct sight_session *session =
        source && thread ? sight_session_create(file->fd, file->path, &source->options, threads, err) : NULL;
    if (session) {
        uint64_t now_ns = sight_now_ns();
        sight_collector_settle(now_ns, false);
        sight_roster_settle(now_ns, true);
        session->failure_told = true;
        sight_id labels =
            NIL_P(text) ? 0 : sight_stacks_label_text(RSTRING_PTR(text), (size_t)RSTRING_LEN(text));
        sight_backlog_save(session, thread, labels, from_ns, now_ns);
        *err = session->failure;
        sight_session_destroy(session);
    }
    sight_collector_unlock();
}

// Sampler.keep_slow(directory, max_bytes, name, started): saves what this thread has done since `started`.
static VALUE keep_slow(VALUE self, VALUE directory, VALUE max_bytes, VALUE name, VALUE started)
{
    (void)self;
    uint64_t from_ns = NUM2ULL(started);
    uint64_t limit = NUM2ULL(max_bytes);
    VALUE threads = rb_ary_new_from_args(1, rb_thread_current());
    struct sight_appender file;
    struct sight_error err = { 0 };
    if (!sight_spool_begin(StringValueCStr(directory), StringValueCStr(name), &file, &err))
        raise_error(&err);
    save_backlog(&file, threads, from_ns, &err);
    sight_spool_end(&file);
    sight_spool_trim(StringValueCStr(directory), limit);
    if (err.code)
        raise_error(&err);
    return Qnil;
}

void sight_production_define(VALUE sampler)
{
    rb_define_singleton_method(sampler, "check_directory", check_directory, 1);
    rb_define_singleton_method(sampler, "plan_periods", plan_periods, 1);
    rb_define_singleton_method(sampler, "end_periods", end_periods, 0);
    rb_define_singleton_method(sampler, "period_counts", period_counts, 0);
    rb_define_singleton_method(sampler, "keep_slow", keep_slow, 4);
}
