#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/reporting.h"
#include "cli/serve/browser.h"
#include "cli/terminal.h"
#include "os/replace.h"

static bool check_operands(const struct sight_arguments *arguments, const char *out, struct sight_error *err)
{
    if (!arguments->operands.count)
        return sight_fail(err, SIGHT_USAGE, "no recording to view");
    return sight_check_output(out, arguments->operands.items, arguments->operands.count, err);
}

// Beside the recording if possible, because browsers in a Snap or Flatpak cannot see the temporary directory.
// Only those who may read the recording may read its page.
static bool save_unnamed(const char *input, const struct sight_buffer *page, char path[PATH_MAX],
                         struct sight_error *err)
{
    struct stat status;
    if (strcmp(input, "-") != 0 && stat(input, &status) == 0 && S_ISREG(status.st_mode) &&
        snprintf(path, PATH_MAX, "%s.html", input) < PATH_MAX &&
        sight_file_create(path, 0600 | (status.st_mode & 0066), page, err))
        return true;
    const char *directory = getenv("TMPDIR");
    (void)snprintf(path, PATH_MAX, "%s/rbsight-XXXXXX.html", directory && *directory ? directory : "/tmp");
    int fd = mkstemps(path, (int)strlen(".html"));
    if (fd < 0)
        return sight_fail_errno(err, "cannot write the page beside %s or as %s", input, path) ||
               sight_advise(err, "Name a file with -o.");
    close(fd);
    bool saved = sight_file_replace(path, page, err);
    if (!saved)
        unlink(path);
    return saved;
}

static void show(const char *path, bool open_it)
{
    char absolute[PATH_MAX];
    struct stat status;
    if (!realpath(path, absolute) || stat(absolute, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct sight_buffer line = { 0 };
    sight_text_printable(&line, absolute);
    (void)puts(sight_buffer_string(&line));
    (void)fflush(stdout);
    sight_buffer_deinit(&line);
    struct sight_error why;
    if (open_it && !sight_browser_open(absolute, &why))
        sight_warn("%s. The page needs no other file: open it in any browser, or use `rbsight serve`.",
                   why.message);
}

static int view(const struct sight_arguments *arguments, struct sight_error *err)
{
    const char *out = sight_option_text(arguments, "out");
    struct sight_buffer page = { 0 };
    char path[PATH_MAX];
    struct sight_view_options options = { 0 };
    bool saved = check_operands(arguments, out, err) &&
                 sight_view_options_parse(&options, arguments, out, err) &&
                 sight_render_selection(
                     sight_selection_of(arguments, arguments->operands.items, arguments->operands.count),
                     &options, &sight_format_html, &page, err) &&
                 (out ? sight_file_replace(out, &page, err)
                      : save_unnamed(arguments->operands.items[0], &page, path, err));
    sight_buffer_deinit(&page);
    sight_view_options_deinit(&options);
    if (!saved)
        return -1;
    show(out ? out : path, !sight_option_given(arguments, "no-open"));
    return 0;
}

const struct sight_command sight_command_view = {
    .name = "view",
    .usage = "(FILE | DIR)... [OPTIONS]",
    .summary = "Explore a recording in the browser",
    .description =
        "Writes one page that works offline, prints its path, and opens it with $BROWSER or xdg-open. "
        "It has the findings, the requests, a timeline of threads, a flame graph, and tables of methods and "
        "statements.\n\n"
        "It opens anything that `rbsight report` reads. For the other filters, use `rbsight report -f html`.",
    .options =
        (const struct sight_option[]){
            { .name = "out",
              .letter = 'o',
              .alias = "output",
              .value = "FILE",
              .help = "Save the page here (default: FILE.html)" },
            SIGHT_SOURCE_OPTION,
            SIGHT_APP_OPTION,
            SIGHT_WINDOW_OPTIONS,
            { .name = "no-open", .help = "Start no browser" },
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "rbsight view ruby-4312.rbsight", "Open a recording" },
            { "rbsight view app.rbsight --source", "See the time beside each line of your code" },
            { "rbsight view app.rbsight --no-open -o slow-checkout.html", "Make a page to send to someone" },
            { 0 },
        },
    .run = view,
};
