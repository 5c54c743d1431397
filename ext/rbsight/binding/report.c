#include "binding/report.h"

#include <fcntl.h>
#include <ruby/encoding.h>
#include <ruby/thread.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/version.h"
#include "import/load.h"
#include "os/replace.h"
#include "report/formats.h"

// Holds copies of all strings, because Ruby's may move or change while the GVL is released.
struct job {
    const VALUE *arguments; // source, target, format, options, contents
    SIGHT_ARRAY(char *) copies;
    SIGHT_ARRAY(const char *) labels, app_globs;
    char *source, *target; // without a source, `recording` is it
    struct sight_buffer recording;
    const struct sight_format *format; // NULL for the recording itself
    struct sight_view_options options;
    struct sight_buffer output;
    struct sight_error err;
    bool succeeded;
};

_Noreturn static void raise_error(const struct sight_error *err)
{
    VALUE kind = err->code == SIGHT_USAGE ? rb_eArgError : rb_path2class("Rbsight::Error");
    rb_enc_raise(rb_utf8_encoding(), kind, "%s%s%s", err->message, err->advice[0] ? ". " : "", err->advice);
}

static char *copy_text(struct job *job, VALUE text)
{
    if (NIL_P(text))
        return NULL;
    if (!SIGHT_RESERVE(&job->copies, job->copies.count + 1))
        rb_memerror();
    char *copy = (strdup)(StringValueCStr(text));
    if (!copy)
        rb_memerror();
    return job->copies.items[job->copies.count++] = copy;
}

static VALUE option(const struct job *job, const char *name)
{
    return rb_hash_lookup(job->arguments[3], ID2SYM(rb_intern(name)));
}

static uint64_t seconds_option(const struct job *job, const char *name)
{
    VALUE given = option(job, name);
    double seconds = NIL_P(given) ? 0 : NUM2DBL(given);
    if (!(seconds >= 0 && seconds <= 1e9))
        rb_raise(rb_eArgError, "%s: takes seconds from the recording's start, not %" PRIsVALUE, name, given);
    return (uint64_t)(seconds * SIGHT_SECOND);
}

static uint64_t rows_option(const struct job *job)
{
    VALUE given = option(job, "top");
    if (!NIL_P(given) && (!FIXNUM_P(given) || FIX2LONG(given) < 1))
        rb_raise(rb_eArgError, "top: takes a number of rows from 1, not %+" PRIsVALUE, given);
    return NIL_P(given) ? 0 : FIX2ULONG(given);
}

static void read_lists(struct job *job)
{
    VALUE states = rb_Array(option(job, "state"));
    for (long i = 0; i < RARRAY_LEN(states); i++) {
        enum sight_state state;
        if (!sight_state_parse(copy_text(job, rb_String(rb_ary_entry(states, i))), &state, &job->err))
            raise_error(&job->err);
        job->options.states |= 1U << state;
    }
    VALUE labels = rb_Array(option(job, "label"));
    for (long i = 0; i < RARRAY_LEN(labels); i++) {
        const char *label = copy_text(job, rb_String(rb_ary_entry(labels, i)));
        if (!strchr(label, '='))
            rb_raise(rb_eArgError, "label: takes a Hash or \"KEY=VALUE\", not \"%s\"", label);
        if (!SIGHT_PUSH(&job->labels, label))
            rb_memerror();
    }
    job->options.labels = job->labels.items;
    job->options.label_count = job->labels.count;
    VALUE globs = rb_Array(option(job, "app"));
    for (long i = 0; i < RARRAY_LEN(globs); i++) {
        const char *glob = copy_text(job, rb_String(rb_ary_entry(globs, i)));
        if (!SIGHT_PUSH(&job->app_globs, glob))
            rb_memerror();
    }
    job->options.code.app_globs = job->app_globs.items;
    job->options.code.app_glob_count = job->app_globs.count;
}

static void read_options(struct job *job)
{
    Check_Type(job->arguments[3], T_HASH);
    VALUE pid = option(job, "pid");
    job->options = (struct sight_view_options){
        .lines = RTEST(option(job, "lines")),
        .method = copy_text(job, option(job, "method")),
        .show = copy_text(job, option(job, "show")),
        .top = rows_option(job),
        .tail = RTEST(option(job, "tail")),
        .source = RTEST(option(job, "source")),
        .title = copy_text(job, option(job, "title")),
        .thread_glob = copy_text(job, option(job, "thread")),
        .pid = NIL_P(pid) ? 0 : NUM2UINT(pid),
        .from_ns = seconds_option(job, "from"),
        .to_ns = seconds_option(job, "to"),
    };
    const char *metric = copy_text(job, option(job, "metric"));
    job->options.metric_chosen = metric != NULL;
    if (metric && !sight_metric_parse(metric, &job->options.metric, &job->err))
        raise_error(&job->err);
    read_lists(job);
}

static void pick_format(struct job *job)
{
    const char *name = copy_text(job, job->arguments[2]);
    const char *suffix = job->target ? strrchr(job->target, '.') : NULL;
    if (name ? strcmp(name, "rbsight") == 0 : suffix && strcmp(suffix, ".rbsight") == 0)
        return;
    job->format = sight_format_pick(name, job->target, &job->err);
    if (!job->format || !sight_format_check(job->format, &job->options, &job->err))
        raise_error(&job->err);
}

static bool read_recording(struct job *job)
{
    enum {
        STEP = 1 << 16
    };
    if (!job->source) {
        sight_buffer_append(&job->output, job->recording.bytes, job->recording.size);
        return true;
    }
    int fd = open(job->source, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return sight_fail_errno(&job->err, "cannot read %s", job->source);
    ssize_t got = 0;
    for (uint8_t *room; (room = sight_buffer_room(&job->output, STEP)) && (got = read(fd, room, STEP)) > 0;)
        job->output.size += (size_t)got;
    bool whole = got >= 0 || sight_fail_errno(&job->err, "cannot read %s", job->source);
    close(fd);
    return whole;
}

static bool write_report(struct job *job)
{
    struct sight_profile profile = { 0 };
    struct sight_view view = { 0 };
    bool written = (job->source ? sight_profile_load(&profile, &job->source, 1, &job->err)
                                : sight_profile_load_bytes(&profile, job->recording.bytes,
                                                           job->recording.size, &job->err)) &&
                   sight_view_init(&view, &profile, &job->options, &job->err) &&
                   job->format->write(&view, &job->output, &job->err);
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
    return written;
}

// Context: any thread.
static void *work(void *data)
{
    struct job *job = data;
    job->succeeded = (job->format ? write_report(job) : read_recording(job)) &&
                     (!job->output.failed || sight_fail_memory(&job->err)) &&
                     (!job->target || sight_file_replace(job->target, &job->output, &job->err));
    return NULL;
}

static VALUE run_job(VALUE data)
{
    struct job *job = (struct job *)data;
    job->source = copy_text(job, job->arguments[0]);
    VALUE contents = rb_String(job->arguments[4]);
    sight_buffer_append(&job->recording, RSTRING_PTR(contents), (size_t)RSTRING_LEN(contents));
    if (job->recording.failed)
        rb_memerror();
    job->target = copy_text(job, job->arguments[1]);
    read_options(job);
    pick_format(job);
    rb_thread_call_without_gvl(work, job, NULL, NULL);
    if (!job->succeeded)
        raise_error(&job->err);
    if (job->target)
        return Qnil;
    rb_encoding *encoding =
        job->format && !job->format->binary ? rb_utf8_encoding() : rb_ascii8bit_encoding();
    return rb_enc_str_new((const char *)job->output.bytes, (long)job->output.size, encoding);
}

static VALUE free_job(VALUE data)
{
    struct job *job = (struct job *)data;
    SIGHT_EACH (copy, &job->copies)
        free(*copy);
    SIGHT_FREE(&job->copies);
    SIGHT_FREE(&job->labels);
    SIGHT_FREE(&job->app_globs);
    sight_buffer_deinit(&job->output);
    sight_buffer_deinit(&job->recording);
    return Qnil;
}

// Report.render(source, contents, target, format, options): reads the file `source`, or without one the
// String `contents`. It writes the file `target`, or without one returns a String.
static VALUE render(VALUE self, VALUE source, VALUE contents, VALUE target, VALUE format, VALUE options)
{
    (void)self;
    struct job job = { .arguments = (const VALUE[]){ source, target, format, options, contents } };
    return rb_ensure(run_job, (VALUE)&job, free_job, (VALUE)&job);
}

void sight_define_report(VALUE rbsight)
{
    rb_define_const(rbsight, "VERSION", rb_obj_freeze(rb_usascii_str_new_cstr(SIGHT_VERSION)));
    rb_define_singleton_method(rb_define_module_under(rbsight, "Report"), "render", render, 5);
}
