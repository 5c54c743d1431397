#include "analysis/naming/paths.h"

#include <string.h>

#include "base/array.h"
#include "base/words.h"

// The size of NAME in a directory "NAME-VERSION/", or "NAME-COMMIT/" under Bundler; 0 for any other.
static size_t gem_name_size(const char *directory, bool from_git)
{
    size_t size = strcspn(directory, "/");
    size_t last_dash = 0;
    for (size_t i = 1; directory[size] && i < size; i++) {
        if (directory[i] != '-')
            continue;
        size_t digits = strspn(directory + i + 1, "0123456789");
        if (digits && (directory[i + 1 + digits] == '.' || i + 1 + digits == size))
            return i;
        last_dash = i;
    }
    return from_git ? last_dash : 0;
}

sight_id sight_loaded_path(const struct sight_catalog *catalog, struct sight_function function)
{
    const char *name = sight_string(catalog, function.name);
    return function.file && *name == '/' ? function.name : function.file;
}

struct sight_gem_path sight_gem_path_of(const char *file)
{
    struct sight_gem_path gem = { 0 };
    for (const char *at = file; (at = strstr(at, "/gems/")); at++) {
        const char *directory = at + strlen("/gems/");
        bool from_git = at - file >= 8 && sight_after(at - 8, "/bundler");
        size_t size = gem_name_size(directory, from_git);
        if (size)
            gem = (struct sight_gem_path){ directory, size, strchr(directory, '/') + 1 };
    }
    if (gem.name)
        return gem;
    const char *vendored = strstr(file, "/vendor_ruby/");
    if (vendored) {
        vendored += strlen("/vendor_ruby/");
        return (struct sight_gem_path){ vendored, strcspn(vendored, "/."), vendored };
    }
    const char *own = strstr(file, "/lib/rbsight/");
    own = own ? own : strstr(file, "/lib/rbsight.rb");
    return own ? (struct sight_gem_path){ own + strlen("/lib/"), strlen("rbsight"), own + 1 } : gem;
}

const char *sight_within_ruby(const char *file)
{
    static const char *const homes[] = { "/lib/ruby/", "/lib64/ruby/", "-linux-gnu/ruby/", "/usr/share/ruby",
                                         "/share/rubygems/" };
    for (size_t i = 0; i < SIGHT_COUNT(homes); i++) {
        const char *within = strstr(file, homes[i]);
        if (!within)
            continue;
        within += strlen(homes[i]);
        size_t version_size = strspn(within, "0123456789.+");
        return within[version_size] == '/' ? within + version_size + 1 : within;
    }
    return NULL;
}

bool sight_is_launcher(const char *file)
{
    const char *name = sight_base_name(file);
    size_t directory = (size_t)(name - file);
    return !strchr(name, '.') && directory >= 4 && sight_after(name - 4, "bin/");
}

// RubyGems calls its `require` "<internal:/its/path.rb>".
bool sight_is_built_in(const char *file)
{
    return (sight_after(file, "<internal:") && !sight_after(file, "<internal:/")) ||
           strcmp(file, "<cfunc>") == 0;
}

bool sight_is_installed_gemspec(const char *file)
{
    const char *suffix = strrchr(file, '.');
    return suffix && strcmp(suffix, ".gemspec") == 0 && strstr(file, "/specifications/");
}
