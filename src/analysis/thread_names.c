#include "analysis/thread_names.h"

#include <string.h>

#include "base/buffer.h"
#include "base/words.h"

// After the gem, the method or the line that the thread started in.
static void invent_name(const struct sight_view *view, const struct sight_thread *thread, sight_id origin,
                        struct sight_buffer *name)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_function_facts *facts = &view->code.functions[origin];
    struct sight_function function = sight_function_at(catalog, origin);
    const char *file = sight_base_name(sight_string(catalog, function.file));
    if (thread->main)
        sight_buffer_text(name, "main");
    else if (facts->gem)
        sight_buffer_text(name, sight_string(catalog, facts->gem));
    else if (!facts->script)
        sight_buffer_text(name, sight_string(catalog, facts->plain));
    else if (function.first_line)
        sight_buffer_printf(name, "%s:%u", file, function.first_line);
    else
        sight_buffer_text(name, file);
    if (!name->size)
        sight_buffer_printf(name, "thread-%u", thread->serial);
}

static void mask_numbers(const char *name, struct sight_buffer *family)
{
    while (*name) {
        size_t digits = strspn(name, "0123456789");
        sight_buffer_byte(family, digits ? '*' : (uint8_t)*name);
        name += digits ? digits : 1;
    }
}

static bool name_thread(struct sight_view *view, struct sight_catalog *catalog, sight_id id, sight_id root)
{
    const struct sight_thread *thread = sight_thread_at(view->profile, id);
    sight_id origin = thread->origin ? thread->origin : root;
    struct sight_buffer text = { 0 };
    sight_id name = thread->name;
    if (!name) {
        invent_name(view, thread, origin, &text);
        name = sight_intern_string(catalog, sight_buffer_string(&text));
        text.size = 0;
    }
    view->threads[id].name = sight_string(catalog, name);
    view->threads[id].family = name;
    // In a name after the code, a number is a line.
    if (thread->name || !origin) {
        mask_numbers(view->threads[id].name, &text);
        view->threads[id].family = sight_intern_string(catalog, sight_buffer_string(&text));
    }
    bool named = !text.failed;
    sight_buffer_deinit(&text);
    return named;
}

bool sight_name_threads(struct sight_view *view, struct sight_profile *profile)
{
    sight_id *roots = calloc((size_t)profile->threads.last + 1, sizeof *roots);
    if (!roots)
        return false;
    size_t rootless = profile->threads.last;
    for (size_t i = 0; rootless && i < profile->events.count; i++) {
        const struct sight_event *event = &profile->events.items[i];
        if (!event->thread || roots[event->thread] || event->kind != SIGHT_EVENT_TIME)
            continue;
        roots[event->thread] = view->code.stacks[event->stack].root;
        rootless -= roots[event->thread] != 0;
    }
    view->threads[0].name = SIGHT_MARKER_UNKNOWN;
    bool named = true;
    for (sight_id id = 1; named && id <= profile->threads.last; id++)
        named = name_thread(view, &profile->catalog, id, roots[id]);
    free(roots);
    return named;
}
