#include "binding/options.h"

static const char *const feature_names[] = { "timeline", "native", "alloc", "heap", "fibers" };

static VALUE option(VALUE hash, const char *key)
{
    return rb_hash_lookup(hash, ID2SYM(rb_intern(key)));
}

struct sight_options sight_options_read(VALUE hash)
{
    Check_Type(hash, T_HASH);
    struct sight_options options = {
        .rate_hz = NUM2UINT(option(hash, "rate")),
        .alloc_every = RB_INTEGER_TYPE_P(option(hash, "alloc")) ? NUM2ULL(option(hash, "alloc")) : 0,
        .all_native_frames = option(hash, "native") == ID2SYM(rb_intern("all")),
        .no_signals = RTEST(option(hash, "no_signals")),
    };
    if (!options.rate_hz)
        rb_raise(rb_eArgError, "the rate must be at least 1");
    for (size_t i = 0; i < SIGHT_COUNT(feature_names); i++)
        options.features |= RTEST(option(hash, feature_names[i])) ? 1U << i : 0;
    return options;
}

void sight_options_merge(struct sight_options *merged, const struct sight_options *options)
{
    merged->rate_hz = SIGHT_MAX(merged->rate_hz, options->rate_hz);
    merged->features |= options->features;
    if (options->alloc_every && (!merged->alloc_every || options->alloc_every < merged->alloc_every))
        merged->alloc_every = options->alloc_every;
    merged->all_native_frames |= options->all_native_frames;
    merged->no_signals |= options->no_signals;
}

void sight_options_describe(const struct sight_options *options, char *text, size_t size)
{
    snprintf(text, size, "%s", options->no_signals ? "no-signals" : "");
    for (size_t i = 0; i < SIGHT_COUNT(feature_names); i++) {
        size_t used = strlen(text);
        if (options->features & 1U << i)
            snprintf(text + used, size - used, "%s%s", used ? " " : "", feature_names[i]);
    }
}

const char *sight_feature_name(unsigned bits)
{
    return feature_names[__builtin_ctz(bits)];
}
