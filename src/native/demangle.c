#include "native/demangle.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/array.h"

enum {
    RUST_HASH_SIZE = 17,     // "h" and 16 digits
    MANGLED_SIZE_MAX = 1024, // the demangler keeps its tables on the stack
};

static char *(*cxa_demangle)(const char *symbol, char *into, size_t *size, int *status);

// A process with C++ frames has this library already, as a rule, and no other needs it.
static void load_demangler(void)
{
    // A static executable cannot safely load another C library's libraries.
    void *library = getauxval(AT_BASE) ? dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (library)
        *(void **)&cxa_demangle = dlsym(library, "__cxa_demangle");
}

static bool append_cxx(struct sight_buffer *out, const char *symbol, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_demangler);
    char *bare = cxa_demangle && size <= MANGLED_SIZE_MAX ? strndup(symbol, size) : NULL;
    int status;
    char *name = bare ? cxa_demangle(bare, NULL, NULL, &status) : NULL;
    bool found = name != NULL;
    if (found)
        sight_buffer_text(out, name);
    free(name);
    free(bare);
    return found;
}

static void append_rust_part(struct sight_buffer *out, const char *at, const char *end)
{
    static const char *const escapes[][2] = {
        { "..", "::" },   { "$LT$", "<" },  { "$GT$", ">" },  { "$LP$", "(" },  { "$RP$", ")" },
        { "$C$", "," },   { "$RF$", "&" },  { "$BP$", "*" },  { "$u20$", " " }, { "$u5b$", "[" },
        { "$u5d$", "]" }, { "$u7b$", "{" }, { "$u7d$", "}" }, { "$u2b$", "+" }, { "$u27$", "'" },
    };
    at += strncmp(at, "_$", 2) == 0;
    while (at < end) {
        size_t i = 0;
        while (i < SIGHT_COUNT(escapes) && strncmp(at, escapes[i][0], strlen(escapes[i][0])) != 0)
            i++;
        bool escaped = i < SIGHT_COUNT(escapes);
        sight_buffer_append(out, escaped ? escapes[i][1] : at, escaped ? strlen(escapes[i][1]) : 1);
        at += escaped ? strlen(escapes[i][0]) : 1;
    }
}

// Rust's legacy scheme, in which YJIT and ZJIT are named: a C++ path whose last part is a hash.
static bool append_rust(struct sight_buffer *out, const char *symbol)
{
    size_t start = out->size;
    for (const char *at = symbol + strlen("_ZN"); *at >= '1' && *at <= '9';) {
        char *part;
        size_t size = strtoul(at, &part, 10);
        if (size > strlen(part))
            break;
        at = part + size;
        if (*at == 'E' && size == RUST_HASH_SIZE && *part == 'h' && out->size > start &&
            strspn(part + 1, "0123456789abcdef") == size - 1)
            return true;
        if (out->size > start)
            sight_buffer_text(out, "::");
        append_rust_part(out, part, at);
    }
    out->size = start;
    return false;
}

static size_t size_without_suffixes(const char *symbol)
{
    static const char *const suffixes[] = { "@",          ".cold",     ".part.", ".isra.",
                                            ".constprop", ".lto_priv", ".llvm.", ".localalias" };
    size_t size = strlen(symbol);
    for (size_t i = 0; i < SIGHT_COUNT(suffixes); i++) {
        const char *suffix = strstr(symbol, suffixes[i]);
        if (suffix && suffix > symbol)
            size = SIGHT_MIN(size, (size_t)(suffix - symbol));
    }
    return size;
}

void sight_demangle(struct sight_buffer *out, const char *symbol)
{
    if (strncmp(symbol, "_ZN", 3) == 0 && append_rust(out, symbol))
        return;
    size_t size = size_without_suffixes(symbol);
    if (strncmp(symbol, "_Z", 2) != 0 || !append_cxx(out, symbol, size))
        sight_buffer_append(out, symbol, size);
}
