#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/launch/sudo.h"
#include "cli/reporting.h"
#include "cli/terminal.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"

static void name_by_default(struct sight_output *output, const char *command, pid_t pid)
{
    const char *slash = strrchr(command, '/');
    char base[65];
    const char *start = slash ? slash + 1 : command;
    (void)snprintf(base, sizeof base, "%s", start + strspn(start, ".-"));
    for (char *at = base; *(at += strspn(at, PLAIN_CHARACTERS));)
        *at = '_';
    (void)snprintf(output->name, sizeof output->name, "%s-%d.rbsight", *base ? base : "ruby", (int)pid);
}

static bool make_absolute(struct sight_output *output)
{
    char directory[PATH_MAX] = "";
    bool relative = output->name[0] != '/';
    if (relative && !getcwd(directory, sizeof directory))
        return false;
    errno = ENAMETOOLONG;
    return snprintf(output->path, sizeof output->path, "%s%s%s", directory, relative ? "/" : "",
                    output->name) < (int)sizeof output->path;
}

bool sight_output_create(struct sight_output *output, const char *name, const char *command, pid_t pid,
                         struct sight_error *err)
{
    *output = (struct sight_output){ .fd = -1 };
    if (name && (!*name || strcmp(name, "-") == 0))
        return sight_fail(err, SIGHT_USAGE, "a recording needs a file's name, not \"%s\"", name);
    if (name)
        (void)snprintf(output->name, sizeof output->name, "%s", name);
    else
        name_by_default(output, command, pid);
    if (!make_absolute(output))
        return sight_fail_errno(err, "cannot write %s", output->name);
    struct sight_file_options options = sight_sudo_file_options();
    options.own_name = !name;
    output->fd = sight_file_renew(output->name, &options, &output->created, err);
    if (output->fd >= 0)
        return true;
    return !*err->advice &&
           sight_advise(err, "Give -o a file in a directory that exists and that you may write to.");
}

bool sight_output_is_empty(const struct sight_output *output)
{
    struct stat status;
    return stat(output->path, &status) != 0 || (S_ISREG(status.st_mode) && status.st_size == 0);
}

void sight_output_discard(const struct sight_output *output)
{
    if (output->created && sight_output_is_empty(output))
        unlink(output->path);
}

// As one word that can be pasted into a shell.
static void append_argument(struct sight_buffer *out, const char *name)
{
    struct sight_buffer printable = { 0 };
    sight_text_printable(&printable, name);
    const char *quote = name[strspn(name, PLAIN_CHARACTERS "/")] ? "'" : "";
    sight_buffer_printf(out, "%s%s", quote, name[0] == '-' ? "./" : "");
    for (const char *at = sight_buffer_string(&printable); *at; at++) {
        if (*at == '\'')
            sight_buffer_text(out, "'\\'");
        sight_buffer_byte(out, (uint8_t)*at);
    }
    sight_buffer_text(out, quote);
    sight_buffer_deinit(&printable);
}

void sight_output_announce(const struct sight_output *output, bool quiet)
{
    struct stat status;
    if (quiet || stat(output->path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct sight_buffer text = { 0 };
    struct sight_error err = { 0 };
    struct sight_view_options options = { .color = sight_wants_color(STDERR_FILENO) };
    sight_buffer_byte(&text, '\n');
    if (sight_render((char *[]){ (char *)output->path }, 1, &options, &sight_format_summary, &text, &err)) {
        sight_buffer_text(&text, "\nSaved ");
        sight_text_printable(&text, output->name);
        sight_buffer_text(&text, ". Explore it: rbsight view ");
        append_argument(&text, output->name);
        (void)fprintf(stderr, "%s\n", sight_buffer_string(&text));
    } else {
        sight_warn("%s", err.message);
    }
    sight_buffer_deinit(&text);
}
