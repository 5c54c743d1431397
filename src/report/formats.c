#include "report/formats.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "report/sections.h"

const struct sight_format *const sight_formats[] = {
    &sight_format_summary,    &sight_format_summary_by_line,
    &sight_format_json,       &sight_format_markdown,
    &sight_format_html,       &sight_format_flamegraph,
    &sight_format_collapsed,  &sight_format_firefox,
    &sight_format_perfetto,   &sight_format_pprof,
    &sight_format_speedscope, &sight_format_callgrind,
    &sight_format_otlp,       NULL,
};

// rbspy, and Ruby's symbols, spell the dashes as underscores.
static bool is_named(const struct sight_format *format, const char *name)
{
    const char *ours = format->name;
    for (; *ours && *ours == (*name == '_' ? '-' : tolower((unsigned char)*name)); ours++)
        name++;
    return !*ours && !*name;
}

static const struct sight_format *by_name(const char *name, struct sight_error *err)
{
    for (const struct sight_format *const *format = sight_formats; *format; format++) {
        if (is_named(*format, name))
            return *format;
    }
    struct sight_buffer names = { 0 };
    for (const struct sight_format *const *format = sight_formats; *format; format++)
        sight_buffer_printf(&names, "%s%s", names.size ? ", " : "", (*format)->name);
    sight_fail(err, SIGHT_USAGE, "unknown format \"%s\"", name);
    sight_advise(err, "Choose one of: %s.", sight_buffer_string(&names));
    sight_buffer_deinit(&names);
    return NULL;
}

static const struct sight_format *by_suffix(const char *path)
{
    const struct sight_format *best = &sight_format_summary;
    size_t best_size = 0;
    size_t path_size = strlen(path);
    for (const struct sight_format *const *format = sight_formats; *format; format++) {
        for (size_t i = 0; i < SIGHT_COUNT((*format)->suffixes) && (*format)->suffixes[i]; i++) {
            const char *suffix = (*format)->suffixes[i];
            size_t size = strlen(suffix);
            if (size > best_size && size <= path_size && strcasecmp(path + path_size - size, suffix) == 0) {
                best = *format;
                best_size = size;
            }
        }
    }
    return best;
}

const struct sight_format *sight_format_pick(const char *name, const char *path, struct sight_error *err)
{
    return name ? by_name(name, err) : by_suffix(path ? path : "");
}

bool sight_format_check(const struct sight_format *format, const struct sight_view_options *options,
                        struct sight_error *err)
{
    if (options->show && !sight_section_check(options->show, err))
        return false;
    if (options->source && format != &sight_format_html) {
        sight_fail(err, SIGHT_USAGE, "only the format html takes the source, and this is %s", format->name);
        return sight_advise(err, "Write a page, or see one method's source with `rbsight report --method`.");
    }
    if (format->has_tables || (!options->show && !options->top && !options->tail))
        return true;
    sight_fail(err, SIGHT_USAGE, "the format %s has no tables to choose from", format->name);
    return sight_advise(err, "The formats summary, markdown and json have them.");
}
