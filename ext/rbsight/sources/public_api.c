// rb_profile_frames is quick and knows classes, but names a block as its method. A backtrace tells blocks
// apart, but is slow. So one is taken only when a frame is seen for the first time from its call site.
#include "sources/public_api.h"

#include "binding/labels.h"

enum {
    FRAMES_MAX = 16384, // more than Ruby's default stack holds
    NAMES_MAX = 200000,
    SITES_MAX = 50000,
    LINES_TO_SKIP_MAX = 4, // of a backtrace, that rb_profile_frames has no frame for
};

struct site {
    VALUE frame, caller, callee_of_same_method;
    int32_t line, caller_line;
    const struct sight_public_name *name;
    uint64_t gc_stamp;
};

struct interned_name {
    uint64_t hash;
    struct sight_public_name *name;
};

static _Atomic bool busy;
static struct sight_public_stack stack;
static VALUE frames[FRAMES_MAX + 1]; // leaf first
static int lines[FRAMES_MAX + 1];
static const struct sight_public_name *frame_names[FRAMES_MAX];
static struct sight_table sites = { .key_size = offsetof(struct site, name),
                                    .row_size = sizeof(struct site) };
static struct sight_table names = { .key_size = sizeof(uint64_t), .row_size = sizeof(struct interned_name) };
static size_t frame_count;

static const struct sight_public_name *intern_name(const struct sight_public_name *head, VALUE text,
                                                   VALUE path)
{
    size_t text_size = (size_t)RSTRING_LEN(text);
    size_t path_size = NIL_P(path) ? 0 : (size_t)RSTRING_LEN(path);
    uint64_t parts[] = { sight_hash(RSTRING_PTR(text), text_size),
                         path_size ? sight_hash(RSTRING_PTR(path), path_size) : 0, head->line,
                         head->first_line, head->naming };
    uint64_t hash = sight_hash(parts, sizeof parts);
    struct interned_name *row =
        names.last < NAMES_MAX || sight_table_find(&names, &hash) ? sight_table_upsert(&names, &hash) : NULL;
    if (!row || row->name)
        return row ? row->name : NULL;
    struct sight_public_name *name = calloc(1, sizeof *name + text_size + path_size + 2);
    if (!name)
        return NULL;
    memcpy(name, head, sizeof *name);
    memcpy(name->text, RSTRING_PTR(text), text_size);
    name->path = name->text + text_size + 1;
    if (path_size)
        memcpy(name->text + text_size + 1, RSTRING_PTR(path), path_size);
    return row->name = name;
}

static bool starts_with(const char *text, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

struct label {
    const char *text; // NULL when there is none
    size_t size;
};

// From the next of the backtrace's lines that reads "PATH:LINE:in 'LABEL'".
static struct label find_label(VALUE backtrace, long *next, VALUE path, int line)
{
    char middle[32];
    size_t middle_size = (size_t)snprintf(middle, sizeof middle, ":%d:in ", line);
    size_t path_size = (size_t)RSTRING_LEN(path);
    for (long i = *next; i < RARRAY_LEN(backtrace) && i <= *next + LINES_TO_SKIP_MAX; i++) {
        VALUE entry = RARRAY_AREF(backtrace, i);
        size_t start = path_size + middle_size + 1;
        if (RB_TYPE_P(entry, T_STRING) && (size_t)RSTRING_LEN(entry) > start &&
            memcmp(RSTRING_PTR(entry), RSTRING_PTR(path), path_size) == 0 &&
            memcmp(RSTRING_PTR(entry) + path_size, middle, middle_size) == 0) {
            *next = i + 1;
            return (struct label){ RSTRING_PTR(entry) + start, (size_t)RSTRING_LEN(entry) - start - 1 };
        }
    }
    return (struct label){ 0 };
}

// Leaves out "rescue in " and "ensure in ", and says whether there were any.
static bool strip_handlers(struct label *label)
{
    size_t size = strlen("rescue in ");
    const char *start = label->text;
    while (starts_with(label->text, label->size, "rescue in ") ||
           starts_with(label->text, label->size, "ensure in "))
        *label = (struct label){ label->text + size, label->size - size };
    return label->text != start;
}

static VALUE block_prefix(struct label label)
{
    const char *end =
        starts_with(label.text, label.size, "block ") ? memmem(label.text, label.size, " in ", 4) : NULL;
    return rb_str_new(label.text, end ? end + 4 - label.text : 0);
}

static void append(VALUE text, VALUE part)
{
    if (RB_TYPE_P(part, T_STRING))
        rb_str_cat(text, RSTRING_PTR(part), RSTRING_LEN(part));
    RB_GC_GUARD(part);
}

// Ruby 3.4 leaves out an owner that has no permanent name.
static void append_method(VALUE text, VALUE frame)
{
    VALUE owner = rb_profile_frame_classpath(frame);
    VALUE method = rb_profile_frame_method_name(frame);
    if (!NIL_P(owner) && !NIL_P(method) && RSTRING_LEN(owner) && RSTRING_PTR(owner)[0] != '#') {
        append(text, owner);
        rb_str_cat(text, RTEST(rb_profile_frame_singleton_method_p(frame)) ? "." : "#", 1);
    }
    append(text, NIL_P(method) ? rb_profile_frame_base_label(frame) : method);
}

static bool equals(VALUE string, const char *text)
{
    return (size_t)RSTRING_LEN(string) == strlen(text) &&
           memcmp(RSTRING_PTR(string), text, strlen(text)) == 0;
}

// A backtrace puts C methods, and from Ruby 3.4 its own built-in ones, at their caller's line.
static bool skip_method(VALUE backtrace, long *next, VALUE frame)
{
    VALUE method = rb_profile_frame_method_name(frame);
    VALUE entry = rb_ary_entry(backtrace, *next);
    if (NIL_P(method) || !RB_TYPE_P(entry, T_STRING) || RSTRING_LEN(entry) < RSTRING_LEN(method) + 2)
        return false;
    const char *name = RSTRING_END(entry) - 1 - RSTRING_LEN(method);
    bool found =
        memcmp(name, RSTRING_PTR(method), (size_t)RSTRING_LEN(method)) == 0 && strchr("`'#.", name[-1]);
    *next += found;
    return found;
}

static const struct sight_public_name *name_frame(const struct site *site, VALUE backtrace, long *next)
{
    VALUE path = rb_profile_frame_path(site->frame);
    VALUE first_line = rb_profile_frame_first_lineno(site->frame);
    struct sight_public_name head = {
        .line = site->line > 0 ? (uint32_t)site->line : 0,
        .first_line = RB_FIXNUM_P(first_line) ? (uint32_t)FIX2LONG(first_line) : 0,
        .kind = NIL_P(path) ? SIGHT_FRAME_C_METHOD : SIGHT_FRAME_RUBY,
    };
    struct label label = NIL_P(path) ? (struct label){ 0 } : find_label(backtrace, next, path, site->line);
    head.naming = strip_handlers(&label) ? SIGHT_NAMED_FOLDED : SIGHT_NAMED;
    VALUE text = block_prefix(label);
    append_method(text, site->frame);

    // What a backtrace lacks: a block written in C, the dummy at the root, and a frame under its own rescue.
    bool absent = false;
    if (NIL_P(path))
        absent = !skip_method(backtrace, next, site->frame);
    else if (!label.text && starts_with(RSTRING_PTR(path), (size_t)RSTRING_LEN(path), "<internal:"))
        skip_method(backtrace, next, site->frame);
    else if (!label.text)
        absent = site->callee_of_same_method || !site->caller;
    if (absent || equals(text, "Rbsight.label") || equals(text, "Rbsight::Labels#apply"))
        head.naming = SIGHT_NAMED_HIDDEN;
    return intern_name(&head, text, path);
}

static struct site site_at(size_t i)
{
    return (struct site){ frames[i], frames[i + 1], i && frames[i - 1] == frames[i],
                          lines[i],  lines[i + 1],  NULL,
                          0 };
}

static bool recall_names(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct site site = site_at(i);
        sight_id id = sight_table_find(&sites, &site);
        const struct site *known = id ? sight_table_row(&sites, id) : NULL;
        if (!known || !sight_gc_stamp_holds(known->gc_stamp))
            return false;
        frame_names[i] = known->name;
    }
    return true;
}

static void learn_names(size_t count, VALUE backtrace)
{
    if (sites.last > SITES_MAX)
        sight_table_clear(&sites);
    backtrace = NIL_P(backtrace) ? rb_make_backtrace() : backtrace;
    long next = 0;
    for (size_t i = 0; i < count; i++) {
        struct site site = site_at(i);
        frame_names[i] = name_frame(&site, backtrace, &next);
        struct site *row = frame_names[i] ? sight_table_upsert(&sites, &site) : NULL;
        if (!row)
            continue;
        row->name = frame_names[i];
        row->gc_stamp =
            sight_gc_stamp(RB_OBJ_PROMOTED(site.frame) && (!site.caller || RB_OBJ_PROMOTED(site.caller)));
    }
    RB_GC_GUARD(backtrace);
}

static void fill_frames(size_t count)
{
    enum {
        ROOT_PART = SIGHT_DEPTH_MAX / SIGHT_ROOT_SHARE
    };
    stack.depth = stack.gap = 0;
    for (size_t i = count; i-- > 0;) {
        if (stack.depth == ROOT_PART && count > SIGHT_DEPTH_MAX) {
            stack.gap = ROOT_PART;
            i = SIGHT_DEPTH_MAX - ROOT_PART - 2;
        }
        stack.frames[stack.depth++] = (struct sight_raw_frame){ .pc = (uintptr_t)frame_names[i] };
    }
}

static void fill_labels(VALUE thread)
{
    size_t size = sight_labels_copy(thread, (char *)stack.labels, sizeof stack.labels);
    stack.label_words = (size + sizeof *stack.labels - 1) / sizeof *stack.labels;
    memset((char *)stack.labels + size, 0, stack.label_words * sizeof *stack.labels - size);
}

static int list_frames(VALUE thread)
{
    if (thread == rb_thread_current())
        return rb_profile_frames(0, FRAMES_MAX, frames, lines);
#if SIGHT_HAS_THREAD_SCHEDULER
    return rb_profile_thread_frames(thread, 0, FRAMES_MAX, frames, lines);
#else
    return 0;
#endif
}

struct request {
    VALUE thread, backtrace;
};

static VALUE take(VALUE data)
{
    const struct request *request = (const struct request *)data;
    size_t count = frame_count = (size_t)list_frames(request->thread);
    frames[count] = 0;
    lines[count] = 0;
    // Ruby gives a compiled top frame no line, in case it was interrupted. At a safepoint it has saved its
    // pc.
    if (count && !lines[0] && request->thread == rb_thread_current() &&
        !NIL_P(rb_profile_frame_path(frames[0])))
        lines[0] = rb_sourceline();
    if (!recall_names(count))
        learn_names(count, request->backtrace);
    fill_frames(count);
    fill_labels(request->thread);
    return Qnil;
}

const struct sight_public_stack *sight_public_stack_take(VALUE thread, VALUE backtrace)
{
    if (atomic_exchange(&busy, true))
        return NULL;
    int raised;
    VALUE error = rb_errinfo();
    rb_protect(take, (VALUE) & (struct request){ thread, backtrace }, &raised);
    if (!raised)
        return &stack;
    rb_set_errinfo(RB_TYPE_P(error, T_OBJECT) ? error : Qnil);
    sight_public_stack_done();
    return NULL;
}

void sight_public_stack_done(void)
{
    frame_count = 0;
    busy = false;
}

void sight_public_stack_mark(void)
{
    for (size_t i = 0; i < frame_count; i++)
        rb_gc_mark_maybe(frames[i]);
}

void sight_public_names_clear(void)
{
    for (sight_id id = 1; id <= names.last; id++)
        free(((struct interned_name *)sight_table_row(&names, id))->name);
    sight_table_deinit(&names);
    sight_table_deinit(&sites);
    sight_public_stack_done();
}
