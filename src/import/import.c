#include "import/import.h"

#include <string.h>

#include "base/clock.h"

sight_id sight_import_process(const struct sight_import *import, uint64_t pid, uint64_t started_ns)
{
    struct sight_catalog *catalog = &import->profile->catalog;
    // Births from the kernel count up from zero, so these count down from the top.
    sight_id id = sight_profile_add_process(import->profile, pid, UINT64_MAX - import->serial);
    struct sight_process *process = id ? sight_process_at(import->profile, id) : NULL;
    if (process && !process->finished) {
        sight_id titled = sight_intern_label_text(catalog, 0, SIGHT_PROPERTY_TITLE, import->title);
        process->properties = sight_intern_label_text(catalog, titled, SIGHT_PROPERTY_ENGINE, "import");
        process->started_ns = process->ended_ns = started_ns;
        process->finished = true;
    }
    return id;
}

sight_id sight_import_thread(const struct sight_import *import, uint64_t pid, uint64_t number, sight_id name,
                             bool main)
{
    sight_id process = sight_import_process(import, pid <= INT32_MAX ? pid : 0, 0);
    sight_id id = process ? sight_profile_add_thread(import->profile, process, number, 0) : 0;
    if (id) {
        sight_thread_at(import->profile, id)->name = name;
        sight_thread_at(import->profile, id)->main = main;
    }
    return id;
}

bool sight_import_event(const struct sight_import *import, struct sight_event event)
{
    if (!event.thread)
        return false;
    event.process = sight_thread_at(import->profile, event.thread)->process;
    struct sight_process *process = sight_process_at(import->profile, event.process);
    process->started_ns = SIGHT_MIN(process->started_ns, event.time_ns);
    if (event.kind == SIGHT_EVENT_TIME)
        process->ended_ns = SIGHT_MAX(process->ended_ns, event.time_ns + event.duration_ns);
    return SIGHT_PUSH(&import->profile->events, event);
}

sight_id sight_import_frame(const struct sight_import *import, struct sight_function function, uint64_t line)
{
    struct sight_catalog *catalog = &import->profile->catalog;
    if (!function.name)
        return sight_intern_marker(catalog, SIGHT_MARKER_UNKNOWN);
    return sight_intern_frame(catalog, sight_intern_function(catalog, function),
                              line <= INT32_MAX ? (uint32_t)line : 0);
}

uint64_t sight_import_unit_ns(const char *unit)
{
    static const struct {
        const char *name, *symbol;
        uint64_t ns;
    } units[] = { { "nanosecond", "ns", 1 },
                  { "microsecond", "us", SIGHT_US },
                  { "millisecond", "ms", SIGHT_MS },
                  { "second", "s", SIGHT_SECOND } };
    for (size_t i = 0; i < SIGHT_COUNT(units); i++) {
        if (strncmp(unit, units[i].name, strlen(units[i].name)) == 0 || strcmp(unit, units[i].symbol) == 0)
            return units[i].ns;
    }
    return 0;
}

bool sight_import_rperf_state(const char *key, const char *value, enum sight_activity *activity)
{
    if (strcmp(key, "%GC") == 0)
        *activity = SIGHT_ACTIVITY_GC;
    else if (strcmp(key, "%GVL") == 0)
        *activity = strcmp(value, "wait") == 0 ? SIGHT_ACTIVITY_READY : SIGHT_ACTIVITY_BLOCKED;
    else
        return false;
    return true;
}

bool sight_import_strip_c_suffix(struct sight_cursor *name)
{
    static const char suffix[] = " [c function]";
    size_t size = sizeof suffix - 1;
    bool marked = name->left > size && memcmp(name->at + name->left - size, suffix, size) == 0;
    name->left -= marked ? size : 0;
    return marked;
}

bool sight_import_fail_foreign(const char *detail, struct sight_error *err)
{
    sight_fail(err, SIGHT_INVALID, "not a recording or another known kind of profile%s", detail);
    return sight_advise(err,
                        "rbsight reads its recordings, pprof, collapsed stacks, and the files of stackprof, "
                        "vernier, rperf, rbspy and speedscope.");
}
