#include "binding/subscriptions.h"

#include "base/clock.h"
#include "binding/lifecycle.h"
#include "binding/sampler.h"
#include "sinks/sinks.h"

// A call in progress. Its outbox is destroyed at the end, unless a session has taken it.
struct call {
    struct sight_subscription asked;
    VALUE options;
    struct sight_error err;
    struct sight_buffer contents;
    struct sight_session *stopped; // until its walk is over
    struct sight_walk walk;
};

_Noreturn static void raise_error(const struct sight_error *err)
{
    rb_raise(rb_path2class("Rbsight::Error"), "%s", err->message);
}

static VALUE option(VALUE hash, const char *key)
{
    return rb_hash_lookup(hash, ID2SYM(rb_intern(key)));
}

static struct sight_options read_options(VALUE hash)
{
    static const char *const features[] = { SIGHT_FEATURE_NAMES };
    Check_Type(hash, T_HASH);
    struct sight_options options = {
        .rate_hz = NUM2UINT(option(hash, "rate")),
        .alloc_every = RB_INTEGER_TYPE_P(option(hash, "alloc")) ? NUM2ULL(option(hash, "alloc")) : 0,
        .all_native_frames = option(hash, "native") == ID2SYM(rb_intern("all")),
        .no_signals = RTEST(option(hash, "no_signals")),
    };
    if (!options.rate_hz)
        rb_raise(rb_eArgError, "the rate must be at least 1");
    for (size_t i = 0; i < SIGHT_COUNT(features); i++)
        options.features |= RTEST(option(hash, features[i])) ? 1U << i : 0;
    return options;
}

static void *wait_patiently(void *outbox)
{
    return sight_outbox_wait(outbox, UINT64_MAX) ? outbox : NULL;
}

// A sound disk answers sooner than the GVL would come back from a busy thread.
static bool await(struct sight_outbox *outbox)
{
    return sight_outbox_wait(outbox, 2 * SIGHT_MS) ||
           rb_thread_call_without_gvl(wait_patiently, outbox, NULL, NULL);
}

static VALUE await_opening(VALUE data)
{
    struct call *call = (struct call *)data;
    await(call->asked.outbox);
    if (sight_outbox_failed(call->asked.outbox, &call->err))
        raise_error(&call->err);
    return Qnil;
}

static void release_stopped(struct call *call)
{
    if (call->stopped)
        sight_sampler_release(call->stopped);
    call->stopped = NULL;
}

static VALUE end_call(VALUE data)
{
    struct call *call = (struct call *)data;
    release_stopped(call);
    if (call->asked.outbox) {
        sight_outbox_close(call->asked.outbox);
        sight_outbox_wait(call->asked.outbox, 2 * SIGHT_MS);
        sight_outbox_destroy(call->asked.outbox, NULL);
    }
    sight_walk_deinit(&call->walk);
    sight_buffer_deinit(&call->contents);
    return Qnil;
}

static VALUE open_session(VALUE data)
{
    struct call *call = (struct call *)data;
    call->asked.options = read_options(call->options);
    sight_lifecycle_hook();
    if (!sight_sampler_prepare(&call->asked.options, &call->err))
        raise_error(&call->err);
    await_opening(data);
    VALUE threads = option(call->options, "threads");
    if (!NIL_P(threads)) {
        Check_Type(threads, T_ARRAY);
        call->asked.threads = RARRAY_CONST_PTR(threads);
        call->asked.thread_count = (size_t)RARRAY_LEN(threads);
    }
    uint64_t id = sight_sampler_subscribe(call->asked, &call->err);
    RB_GC_GUARD(threads);
    if (!id)
        raise_error(&call->err);
    // A daemon's first act may be to close every descriptor, which must not race with the first chunk.
    sight_outbox_wait(call->asked.outbox, 20 * SIGHT_MS);
    call->asked.outbox = NULL;
    sight_sampler_survey();
    return ULL2NUM(id);
}

VALUE sight_subscribe(VALUE options, const struct sight_sink *sink, void *sink_settings,
                      struct sight_outlet *outlet)
{
    struct call call = { .asked = { .sink = sink, .sink_settings = sink_settings }, .options = options };
    if (!outlet)
        rb_memerror();
    call.asked.outbox = sight_outbox_create(outlet, &sight_shared.overhead_ns, &call.err);
    if (!call.asked.outbox) {
        outlet->close(outlet, &call.contents);
        raise_error(&call.err);
    }
    return rb_ensure(NIL_P(options) ? await_opening : open_session, (VALUE)&call, end_call, (VALUE)&call);
}

// Sampler.subscribe(path, use, options), where `use` is :append, :replace, :nameless, or the identity of the
// file that `rbsight run` has made.
static VALUE subscribe(VALUE self, VALUE path, VALUE use, VALUE options)
{
    (void)self;
    enum sight_file_use how = use == ID2SYM(rb_intern("nameless"))  ? SIGHT_FILE_NAMELESS
                              : use == ID2SYM(rb_intern("replace")) ? SIGHT_FILE_REPLACE
                                                                    : SIGHT_FILE_APPEND;
    const char *identity = RB_SYMBOL_P(use) ? "" : StringValueCStr(use);
    return sight_subscribe(options, &sight_file_sink, NULL,
                           sight_file_outlet_create(StringValueCStr(path), how, identity));
}

static void *await_walk(void *walk)
{
    sight_walk_await(walk);
    return NULL;
}

static VALUE close_session(VALUE data)
{
    struct call *call = (struct call *)data;
    struct sight_outbox *outbox = call->asked.outbox;
    do {
        if (!sight_walk_has_ended(&call->walk))
            rb_thread_call_without_gvl(await_walk, &call->walk, NULL, NULL);
    } while (sight_holders_repeat_at_stop(call->stopped, &call->walk));
    release_stopped(call);
    sight_walk_deliver(&call->walk, outbox, true);
    sight_outbox_close(outbox);
    if (await(outbox))
        sight_outbox_failed(outbox, &call->err);
    else
        sight_fail(&call->err, SIGHT_SYSTEM, "the output has stalled; the rest is written if it moves again");
    call->asked.outbox = NULL;
    sight_outbox_destroy(outbox, &call->contents);
    if (call->contents.failed)
        sight_fail_memory(&call->err);
    return rb_assoc_new(call->err.code ? rb_utf8_str_new_cstr(call->err.message) : Qnil,
                        rb_str_new((const char *)call->contents.bytes, (long)call->contents.size));
}

// Sampler.unsubscribe(id): [why the recording ended early or nil, the contents of a nameless one]
static VALUE unsubscribe(VALUE self, VALUE id)
{
    (void)self;
    sight_sampler_survey();
    struct call call = { 0 };
    call.stopped = sight_sampler_unsubscribe(NUM2ULL(id), &call.walk);
    if (!call.stopped)
        return rb_assoc_new(Qnil, rb_str_new(NULL, 0));
    call.asked.outbox = call.stopped->asked.outbox;
    call.err = call.stopped->failure;
    return rb_ensure(close_session, (VALUE)&call, end_call, (VALUE)&call);
}

void sight_subscriptions_define(VALUE sampler)
{
    rb_define_singleton_method(sampler, "subscribe", subscribe, 3);
    rb_define_singleton_method(sampler, "unsubscribe", unsubscribe, 1);
}
