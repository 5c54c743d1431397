#include "report/sections.h"

#include <string.h>

#include "report/boot/requires.h"
#include "report/memory/holders.h"
#include "report/memory/rss.h"
#include "report/requests/tables.h"
#include "report/summary.h"

const struct sight_section sight_sections[] = {
    { NULL, "Slowest requests", sight_tail_text, NULL },
    { "tests", "Tests", sight_tests_text,
      "No tests were recorded. Require \"rbsight/minitest\" or \"rbsight/rspec\" in the suite's helper." },
    { "waits", "Fibers", sight_summary_fibers, "No thread waited for the GVL, a lock or I/O." },
    { NULL, "Processes", sight_summary_processes, NULL },
    { "requests", "Requests", sight_labels_text,
      "No requests or labels were recorded. The Rails, Rack and job integrations count requests." },
    { "statements", "Statements", sight_statements_text,
      "No statements were recorded. The integrations for Rails, Redis and HTTP count them." },
    { "requires", "Requires", sight_requires_text,
      "No file was loaded while this was recorded. `rbsight run` on Linux times a boot from its start." },
    { NULL, "Threads", sight_summary_threads, NULL },
    { "waits", "Waits", sight_summary_waits, NULL },
    { "methods", "Methods", sight_summary_methods, "No method was sampled." },
    { "memory", "RSS", sight_rss_text,
      "No memory was recorded. That needs `rbsight run` or the gem, and objects need `--alloc` or "
      "`--heap`." },
    { "memory", "Memory", sight_summary_memory, NULL },
    { "holders", "Holders", sight_holders_text,
      "No walk of the heap is in this time. `rbsight run --heap` ends with one, and heap dumps count as "
      "one." },
    { 0 },
};

const char *sight_section_name(size_t index)
{
    for (const struct sight_section *section = sight_sections; section->write; section++) {
        if (section->emptiness && !index--)
            return section->name;
    }
    return NULL;
}

static const struct sight_section *first_named(const char *name)
{
    const struct sight_section *section = sight_sections;
    while (section->write && (!section->name || strcmp(section->name, name) != 0))
        section++;
    return section;
}

bool sight_section_check(const char *name, struct sight_error *err)
{
    if (first_named(name)->write)
        return true;
    struct sight_buffer names = { 0 };
    for (size_t i = 0; sight_section_name(i); i++)
        sight_buffer_printf(&names, "%s%s", i ? ", " : "", sight_section_name(i));
    sight_fail(err, SIGHT_USAGE, "unknown table \"%s\"", name);
    sight_advise(err, "Choose one of: %s.", sight_buffer_string(&names));
    sight_buffer_deinit(&names);
    return false;
}

bool sight_report_is_whole(const struct sight_view *view)
{
    return !view->options.show && !view->options.tail;
}

bool sight_section_is_shown(const struct sight_view *view, const struct sight_section *section)
{
    const char *wanted = view->options.show;
    if (section->write == sight_tail_text)
        return view->options.tail;
    return sight_report_is_whole(view) || (wanted && section->name && strcmp(section->name, wanted) == 0);
}

const char *sight_section_emptiness(const struct sight_view *view)
{
    return first_named(view->options.show)->emptiness;
}
