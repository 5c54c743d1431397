#include "base/calendar.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

struct sight_date sight_date_as(const char *format, uint64_t epoch_ns)
{
    struct sight_date date = { "" };
    time_t seconds = (time_t)(epoch_ns / SIGHT_SECOND);
    struct tm local;
    tzset();
    if (!localtime_r(&seconds, &local) || !strftime(date.text, sizeof date.text, format, &local))
        date.text[0] = '\0';
    return date;
}

struct sight_date sight_date_range(uint64_t from_epoch_ns, uint64_t to_epoch_ns)
{
    bool same_day =
        strcmp(sight_date_as("%F", from_epoch_ns).text, sight_date_as("%F", to_epoch_ns).text) == 0;
    bool same_zone =
        strcmp(sight_date_as("%Z", from_epoch_ns).text, sight_date_as("%Z", to_epoch_ns).text) == 0;
    struct sight_date range;
    snprintf(range.text, sizeof range.text, "%.40s to %.40s",
             sight_date_as(same_zone ? "%F %T" : "%F %T %Z", from_epoch_ns).text,
             sight_date_as(same_day ? "%T %Z" : "%F %T %Z", to_epoch_ns).text);
    return range;
}

struct sight_date sight_date_iso(uint64_t epoch_ns)
{
    struct sight_date offset = sight_date_as("%z", epoch_ns);
    struct sight_date date;
    snprintf(date.text, sizeof date.text, "%.40s%.3s:%.2s", sight_date_as("%FT%T", epoch_ns).text,
             offset.text, offset.text + strlen("+01"));
    return date;
}
