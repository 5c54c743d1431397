#include "binding/holder_methods.h"

#include "analysis/memory/holders.h"
#include "binding/sampler.h"
#include "import/load.h"

struct listing {
    VALUE contents;
    struct sight_profile profile;
    struct sight_view view;
    struct sight_holders holders;
    struct sight_buffer path;
};

// Sampler.walk_heap: whether a walk has begun.
static VALUE walk_heap(VALUE self)
{
    (void)self;
    return sight_sampler_collector() && sight_holders_walk_now() ? Qtrue : Qfalse;
}

static VALUE row_of(struct listing *listing, const struct sight_holder *holder)
{
    listing->path.size = 0;
    sight_path_spell(&listing->profile.catalog, holder->path, &listing->path);
    VALUE row = rb_hash_new();
    rb_hash_aset(row, ID2SYM(rb_intern("path")), rb_utf8_str_new_cstr(sight_buffer_string(&listing->path)));
    rb_hash_aset(row, ID2SYM(rb_intern("bytes")), ULL2NUM(holder->bytes));
    rb_hash_aset(row, ID2SYM(rb_intern("objects")), ULL2NUM(holder->objects));
    rb_hash_aset(row, ID2SYM(rb_intern("retained_bytes")), ULL2NUM(holder->retained_bytes));
    return row;
}

static const char *why_none(const struct sight_profile *profile)
{
    const char *reason = "the heap was not walked";
    for (sight_id id = 1; id <= profile->notes.last; id++) {
        const char *note =
            sight_string(&profile->catalog, *(const sight_id *)sight_table_row(&profile->notes, id));
        reason = strstr(note, SIGHT_NOTE_NO_WALK) || strstr(note, " is not profiled") ||
                         strstr(note, " are not followed")
                     ? note
                     : reason;
    }
    return reason;
}

static VALUE list(VALUE data)
{
    struct listing *listing = (struct listing *)data;
    struct sight_error err = { 0 };
    if (!sight_profile_load_bytes(&listing->profile, RSTRING_PTR(listing->contents),
                                  (size_t)RSTRING_LEN(listing->contents), &err) ||
        !sight_view_init(&listing->view, &listing->profile, &(struct sight_view_options){ 0 }, &err))
        rb_raise(rb_path2class("Rbsight::Error"), "%s", err.message);
    if (!sight_holders_init(&listing->holders, &listing->view))
        rb_memerror();
    if (!listing->holders.merged.count)
        rb_raise(rb_path2class("Rbsight::Error"), "%s", why_none(&listing->profile));
    VALUE rows = rb_ary_new();
    SIGHT_EACH (holder, &listing->holders.merged)
        rb_ary_push(rows, row_of(listing, holder));
    return rows;
}

static VALUE free_listing(VALUE data)
{
    struct listing *listing = (struct listing *)data;
    sight_buffer_deinit(&listing->path);
    sight_holders_deinit(&listing->holders);
    sight_view_deinit(&listing->view);
    sight_profile_deinit(&listing->profile);
    return Qnil;
}

// Report.holders(contents): those of a recording in a String, the largest first.
static VALUE holders(VALUE self, VALUE contents)
{
    (void)self;
    struct listing listing = { .contents = StringValue(contents) };
    return rb_ensure(list, (VALUE)&listing, free_listing, (VALUE)&listing);
}

void sight_holder_methods_define(VALUE rbsight, VALUE sampler)
{
    rb_define_singleton_method(sampler, "walk_heap", walk_heap, 0);
    rb_define_singleton_method(rb_define_module_under(rbsight, "Report"), "holders", holders, 1);
}
