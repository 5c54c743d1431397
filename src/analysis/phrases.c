#include "analysis/phrases.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/words.h"

__attribute__((format(printf, 1, 2))) static struct sight_phrase phrase(const char *format, ...)
{
    struct sight_phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

// From the directory of the first process that the file lies under.
static const char *relative_path(const struct sight_profile *profile, const char *file)
{
    for (sight_id id = 1; *file == '/' && id <= profile->processes.last; id++) {
        const char *directory = sight_process_property(profile, id, SIGHT_PROPERTY_DIRECTORY);
        const char *rest = *directory ? sight_after(file, directory) : NULL;
        if (rest && *rest == '/')
            return rest + 1;
    }
    return file;
}

static const char *short_path(const struct sight_view *view, const char *file)
{
    const char *path = relative_path(view->profile, file);
    bool handy = *path != '/' && !strstr(path, "gems/") && strlen(path) <= 60;
    return handy || *path == '(' || *path == '<' ? path : sight_base_name(path);
}

struct sight_phrase sight_phrase_line(const struct sight_view *view, const char *file, uint32_t line)
{
    // RubyGems calls its `require` "<internal:/its/path.rb>".
    struct sight_phrase unwrapped;
    if (strncmp(file, "<internal:/", strlen("<internal:/")) == 0) {
        unwrapped = phrase("%.*s", (int)strcspn(sight_base_name(file), ">"), sight_base_name(file));
        file = unwrapped.text;
    }
    const char *path = short_path(view, file);
    return line && *path ? phrase("%.180s:%u", path, line) : phrase("%.180s", path);
}

struct sight_phrase sight_phrase_site(const struct sight_view *view, struct sight_site site)
{
    return phrase("%.200s%s%s", site.function, *site.file ? "  " : "",
                  sight_phrase_line(view, site.file, site.line).text);
}

struct sight_phrase sight_phrase_threads(const struct sight_view *view, sight_id thread, size_t count)
{
    if (count <= 1)
        return phrase("\"%.100s\"", view->threads[thread].name);
    return phrase("%.100s (%zu threads)", sight_string(&view->profile->catalog, view->threads[thread].family),
                  count);
}

struct sight_phrase sight_phrase_count(uint64_t count, const char *one, const char *several)
{
    return phrase("%s %s", sight_amount_count((double)count).text, count == 1 ? one : several);
}

struct sight_phrase sight_phrase_ractor(const struct sight_view *view, sight_id thread)
{
    const struct sight_thread *row = sight_thread_at(view->profile, thread);
    if (row->ractor && !row->ractor_name)
        return phrase("#%u", row->ractor);
    return phrase("%s", sight_string(&view->profile->catalog, row->ractor_name));
}

struct sight_phrase sight_phrase_waits(uint64_t count, uint64_t ns)
{
    return phrase("%s, mean %s", sight_phrase_count(count, "wait", "waits").text,
                  sight_amount_ns((double)ns / (double)SIGHT_MAX(count, 1)).text);
}

struct sight_date sight_phrase_window(const struct sight_view *view)
{
    uint64_t start_ns = view->profile->start_epoch_ns;
    return start_ns && view->from_ns < view->to_ns
               ? sight_date_range(start_ns + view->from_ns, start_ns + view->to_ns)
               : (struct sight_date){ "" };
}

struct sight_phrase sight_phrase_coverage(uint64_t from_epoch_ns, uint64_t to_epoch_ns)
{
    struct sight_phrase phrase;
    struct sight_amount length = sight_amount_ns((double)(to_epoch_ns - from_epoch_ns));
    if (from_epoch_ns)
        snprintf(phrase.text, sizeof phrase.text, "covers %s (%s)",
                 sight_date_range(from_epoch_ns, to_epoch_ns).text, length.text);
    else
        snprintf(phrase.text, sizeof phrase.text, "has no dates, and lasts %s", length.text);
    return phrase;
}

void sight_crowd_add(struct sight_crowd *crowd, const struct sight_view *view, sight_id thread)
{
    if (!crowd->count++)
        crowd->thread = thread;
    crowd->mixed |= view->threads[thread].family != view->threads[crowd->thread].family;
    crowd->busy_ns += sight_times_busy_ns(&view->threads[thread].times);
}

struct sight_phrase sight_phrase_crowd(const struct sight_view *view, const struct sight_crowd *crowd)
{
    return crowd->mixed ? sight_phrase_count(crowd->count, "thread", "threads")
                        : sight_phrase_threads(view, crowd->thread, crowd->count);
}
