#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static enum sight_code code_of(int number)
{
    switch (number) {
    case ENOENT:
    case ESRCH:
        return SIGHT_NOT_FOUND;
    case EACCES:
    case EPERM:
        return SIGHT_DENIED;
    case ENOMEM:
        return SIGHT_NO_MEMORY;
    default:
        return SIGHT_SYSTEM;
    }
}

bool sight_fail(struct sight_error *err, enum sight_code code, const char *format, ...)
{
    if (!err)
        return false;
    // Formatted apart, so that the arguments may quote the error's old message.
    struct sight_error fresh = { .code = code };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *err = fresh;
    return false;
}

bool sight_fail_errno(struct sight_error *err, const char *format, ...)
{
    int number = errno;
    char what[sizeof err->message - 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return sight_fail(err, code_of(number), "%s: %s", what, strerror(number));
}

bool sight_fail_memory(struct sight_error *err)
{
    return sight_fail(err, SIGHT_NO_MEMORY, "out of memory");
}

bool sight_advise(struct sight_error *err, const char *format, ...)
{
    if (!err)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->advice, sizeof err->advice, format, arguments);
    va_end(arguments);
    return false;
}

void *sight_allocate(size_t size, struct sight_error *err)
{
    void *memory = calloc(1, size);
    if (!memory)
        sight_fail_memory(err);
    return memory;
}
