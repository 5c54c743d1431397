#include "cli/launch/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/lookup.h"

#define AUTO "rbsight/auto.rb"
#define PRELOAD "rbsight/preload"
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
    if (!sight_own_executable(path))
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

// A -r of a file that a child cannot read would keep it from starting. So the option names a feature that is
// built into every Ruby, which then first looks for enumerator.rb in its load path, and goes on when there is
// none.
bool sight_library_preload(const char *directory)
{
    struct sight_buffer text = { 0 };
    bool set;
    if (strchr(directory, ':')) {
        // A colon would split an entry of the load path.
        sight_buffer_printf(&text, "-r%s/" AUTO, directory);
        set = prepend("RUBYOPT", sight_buffer_string(&text), ' ');
    } else if (strpbrk(directory, WHITESPACE)) {
        // RUBYOPT has no quoting. It is better otherwise, since programs more often set RUBYLIB.
        sight_buffer_printf(&text, "%s/" PRELOAD, directory);
        set = prepend("RUBYLIB", sight_buffer_string(&text), ':') && prepend("RUBYOPT", "-renumerator", ' ');
    } else {
        sight_buffer_printf(&text, "-I%s/" PRELOAD " -renumerator", directory);
        set = prepend("RUBYOPT", sight_buffer_string(&text), ' ');
    }
    set = set && !text.failed;
    sight_buffer_deinit(&text);
    return set;
}
