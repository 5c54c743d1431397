#include "cli/launch/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

#define AUTO "rbsight/auto.rb"
#define WHITESPACE " \t\n\v\f\r"

static bool holds_library(const char *candidate, char directory[PATH_MAX])
{
    char file[PATH_MAX + sizeof AUTO];
    if (!candidate || !realpath(candidate, directory))
        return false;
    (void)snprintf(file, sizeof file, "%s/" AUTO, directory);
    return access(file, R_OK) == 0;
}

// In a checkout, the executable is somewhere under build/, and lib/ is beside that.
static bool find_in_checkout(char directory[PATH_MAX])
{
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        return false;
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        if (strcmp(slash, "/build") == 0) {
            memcpy(slash, "/lib", sizeof "/lib");
            return holds_library(path, directory);
        }
    }
    return false;
}

bool sight_library_find(char directory[PATH_MAX], struct sight_error *err)
{
    // exe/rbsight sets the variable.
    if (!find_in_checkout(directory) && !holds_library(getenv("RBSIGHT_LIBDIR"), directory)) {
        sight_fail(err, SIGHT_NOT_FOUND, "profiling from inside needs the gem, and this executable is alone");
        return sight_advise(err, "Use the rbsight that `gem install` puts on PATH, or `rbsight record`.");
    }
    if (strpbrk(directory, WHITESPACE) && strchr(directory, ':')) {
        sight_fail(err, SIGHT_UNSUPPORTED,
                   "Ruby cannot preload from a path with both a space and a colon: %s", directory);
        return sight_advise(err, "Install rbsight in another directory.");
    }
    return true;
}

// Puts `item` first in the list that the variable holds, unless it is there already.
static bool prepend(const char *variable, const char *item, char separator)
{
    const char *list = getenv(variable);
    if (!list || !*list)
        return setenv(variable, item, 1) == 0;
    size_t size = strlen(item);
    if (strncmp(list, item, size) == 0 && (!list[size] || list[size] == separator))
        return true;
    // Ruby lets the first option of RUBYOPT go without its dash.
    list += separator == ' ' ? strspn(list, WHITESPACE) : 0;
    const char *dash = separator == ' ' && *list && *list != '-' ? "-" : "";
    struct sight_buffer value = { 0 };
    sight_buffer_printf(&value, "%s%c%s%s", item, separator, dash, list);
    const char *text = sight_buffer_string(&value);
    bool set = !value.failed && setenv(variable, text, 1) == 0;
    sight_buffer_deinit(&value);
    return set;
}

// A full path is best, since it survives a program that sets RUBYLIB. But RUBYOPT has no quoting.
bool sight_library_preload(const char *directory)
{
    if (strpbrk(directory, WHITESPACE))
        return prepend("RUBYLIB", directory, ':') && prepend("RUBYOPT", "-r" AUTO, ' ');
    char option[PATH_MAX + sizeof "-r/" AUTO];
    (void)snprintf(option, sizeof option, "-r%s/" AUTO, directory);
    return prepend("RUBYOPT", option, ' ');
}
