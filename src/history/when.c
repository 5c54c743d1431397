#include "history/when.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/phrases.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    FIRST_YEAR = 1970,
    LAST_YEAR = 2400, // nanoseconds since the epoch end in 2554
    TM_FIRST_YEAR = 1900,
};

static const double MOST_SECONDS = 1e9;

struct reading {
    struct tm fields;
    uint64_t fraction_ns;
    bool has_date, has_zone;
    long zone_seconds; // east of Greenwich
};

// "90", "1.5m", "-2h". One that counts from the end needs its unit, lest it be a mistyped option.
static bool read_distance(const char *text, struct sight_span covered, uint64_t *epoch_ns)
{
    static const char units[] = "smhd";
    static const double unit_seconds[] = { 1, 60, 3600, 86400 };
    bool from_end = *text == '-';
    char *end;
    double seconds = strtod(text + from_end, &end);
    const char *unit = *end && !end[1] ? strchr(units, *end) : NULL;
    seconds *= unit ? unit_seconds[unit - units] : 1;
    if (end == text + from_end || (!unit && (*end || from_end)) || !(seconds >= 0 && seconds <= MOST_SECONDS))
        return false;
    uint64_t ns = (uint64_t)(seconds * (double)SIGHT_SECOND + 0.5);
    *epoch_ns = from_end ? SIGHT_EXCESS(covered.to_ns, ns) : covered.from_ns + ns;
    return true;
}

static bool skip(const char **at, const char *any_of)
{
    bool found = **at && strchr(any_of, **at);
    *at += found;
    return found;
}

static bool read_digits(const char **at, size_t count, int *number, int highest)
{
    for (*number = 0; count; count--, ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        *number = *number * 10 + (**at - '0');
    }
    return *number <= highest;
}

// With its dashes, or without as in the names of periods.
static bool read_date(const char **at, struct tm *date)
{
    int year;
    int month;
    if (!read_digits(at, 4, &year, LAST_YEAR) || year < FIRST_YEAR)
        return false;
    bool dashes = skip(at, "-");
    if (!read_digits(at, 2, &month, 12) || skip(at, "-") != dashes || !read_digits(at, 2, &date->tm_mday, 31))
        return false;
    date->tm_year = year - TM_FIRST_YEAR;
    date->tm_mon = month - 1;
    struct tm normalized = *date;
    timegm(&normalized);
    return normalized.tm_mon == date->tm_mon;
}

static bool read_clock(const char **at, struct reading *reading)
{
    struct tm *clock = &reading->fields;
    if (!read_digits(at, **at && (*at)[1] == ':' ? 1 : 2, &clock->tm_hour, 23))
        return false;
    bool colons = skip(at, ":");
    if ((!colons && !reading->has_date) || !read_digits(at, 2, &clock->tm_min, 59))
        return false;
    if (colons ? !skip(at, ":") : !isdigit((unsigned char)**at))
        return true;
    if (!read_digits(at, 2, &clock->tm_sec, 59))
        return false;
    if (skip(at, ".,")) {
        for (uint64_t place_ns = SIGHT_SECOND / 10; isdigit((unsigned char)**at); place_ns /= 10)
            reading->fraction_ns += place_ns * (uint64_t)(*(*at)++ - '0');
    }
    return true;
}

// The rest of the text.
static bool read_zone(const char *at, struct reading *reading)
{
    skip(&at, " ");
    reading->has_zone = *at != '\0';
    if (!*at || strcmp(at, "Z") == 0 || strcmp(at, "UTC") == 0)
        return true;
    long sign = *at == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    if (!skip(&at, "+-") || !read_digits(&at, 2, &hours, 23))
        return false;
    if ((skip(&at, ":") || *at) && !read_digits(&at, 2, &minutes, 59))
        return false;
    reading->zone_seconds = sign * (hours * 60 + minutes) * 60;
    return !*at;
}

static bool read_calendar(const char *text, struct reading *reading)
{
    *reading = (struct reading){ .has_date = strspn(text, "0123456789") >= 4 };
    if (reading->has_date && !read_date(&text, &reading->fields))
        return false;
    if (reading->has_date && !skip(&text, "T "))
        return !*text;
    return read_clock(&text, reading) && read_zone(text, reading);
}

static uint64_t instant_of(struct reading reading)
{
    reading.fields.tm_isdst = -1;
    time_t seconds =
        reading.has_zone ? timegm(&reading.fields) - reading.zone_seconds : mktime(&reading.fields);
    return seconds < 0 ? 0 : (uint64_t)seconds * SIGHT_SECOND + reading.fraction_ns;
}

// The last occurrence of a time of day up to `epoch_ns`, and the first after it.
static struct sight_span occurrences_around(struct reading reading, uint64_t epoch_ns)
{
    time_t seconds = (time_t)(epoch_ns / SIGHT_SECOND) + reading.zone_seconds;
    struct tm day = { 0 };
    tzset();
    (reading.has_zone ? gmtime_r : localtime_r)(&seconds, &day);
    reading.fields.tm_year = day.tm_year;
    reading.fields.tm_mon = day.tm_mon;
    reading.fields.tm_mday = day.tm_mday;
    uint64_t same_day_ns = instant_of(reading);
    bool past = same_day_ns <= epoch_ns;
    reading.fields.tm_mday += past ? 1 : -1;
    return past ? (struct sight_span){ same_day_ns, instant_of(reading) }
                : (struct sight_span){ instant_of(reading), same_day_ns };
}

static uint64_t distance_ns(struct sight_span covered, uint64_t epoch_ns)
{
    return SIGHT_EXCESS(covered.from_ns, epoch_ns) + SIGHT_EXCESS(epoch_ns, covered.to_ns);
}

// With an `after_ns`, the earlier occurrence wins only where the two times were surely given in the wrong
// order.
static uint64_t pick_occurrence(struct reading reading, struct sight_span covered, uint64_t after_ns)
{
    struct sight_span around = occurrences_around(reading, after_ns ? after_ns : covered.to_ns);
    if (after_ns && around.to_ns - after_ns <= 12 * SIGHT_SECOND * 3600)
        return around.to_ns;
    return distance_ns(covered, around.from_ns) < distance_ns(covered, around.to_ns) ? around.from_ns
                                                                                     : around.to_ns;
}

static bool advise(struct sight_span covered, const char *more, struct sight_error *err)
{
    return sight_advise(err, "The input %s.%s", sight_phrase_coverage(covered.from_ns, covered.to_ns).text,
                        more);
}

// Leaves `*epoch_ns` alone without a `text`.
static bool resolve(const char *option, const char *text, struct sight_span covered, uint64_t after_ns,
                    uint64_t *epoch_ns, struct sight_error *err)
{
    struct reading reading;
    if (!text || read_distance(text, covered, epoch_ns))
        return true;
    if (!read_calendar(text, &reading)) {
        sight_fail(err, SIGHT_USAGE, "--%s takes a time, not \"%s\"", option, text);
        return advise(covered,
                      " Give seconds from its start (90), a time of day (14:05), a date and time "
                      "(2026-12-25T14:05:30+01:00), or a distance from its end (-10m).",
                      err);
    }
    if (!covered.from_ns) {
        sight_fail(err, SIGHT_USAGE, "--%s %s needs an input with dates", option, text);
        return advise(covered, " Give seconds from its start.", err);
    }
    *epoch_ns = reading.has_date ? instant_of(reading) : pick_occurrence(reading, covered, after_ns);
    return true;
}

bool sight_window_resolve(struct sight_window *window, const struct sight_times_asked *asked,
                          struct sight_span covered, struct sight_error *err)
{
    *window = (struct sight_window){ .span = SIGHT_ALL_TIME };
    struct sight_span *span = &window->span;
    if (!resolve("from", asked->from, covered, 0, &span->from_ns, err) ||
        !resolve("to", asked->to, covered, span->from_ns, &span->to_ns, err) ||
        !resolve("at", asked->at, covered, span->from_ns, &window->at_ns, err))
        return false;
    if (asked->to && span->to_ns <= span->from_ns && asked->from) {
        sight_fail(err, SIGHT_USAGE, "--to must be later than --from");
        return advise(covered, "", err);
    }
    if (asked->to && span->to_ns == covered.from_ns && !asked->from) {
        sight_fail(err, SIGHT_USAGE, "--to must be later than the start");
        return advise(covered, "", err);
    }
    if (asked->at && (window->at_ns <= SIGHT_MAX(span->from_ns, covered.from_ns) ||
                      window->at_ns >= SIGHT_MIN(span->to_ns, covered.to_ns))) {
        sight_fail(err, SIGHT_USAGE, "--at %s leaves nothing %s it", asked->at,
                   window->at_ns <= SIGHT_MAX(span->from_ns, covered.from_ns) ? "before" : "after");
        return advise(covered, "", err);
    }
    return true;
}
