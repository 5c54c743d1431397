#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands/run.h"
#include "cli/reporting.h"
#include "cli/serve/browser.h"
#include "cli/serve/served.h"
#include "cli/terminal.h"
#include "report/formats.h"

enum {
    PERFETTO_PORT = 9001, // the only one that its page may fetch from
    STEP_MS = 100,
};

static volatile sig_atomic_t stop_requested;

static void request_stop(int number)
{
    (void)number;
    stop_requested = true;
}

// An ignored signal stays so, for the sake of nohup and of the command, which inherits that.
static void catch_stop_signals(void)
{
    static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
    for (size_t i = 0; i < SIGHT_COUNT(numbers); i++) {
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){ .sa_handler = request_stop }, NULL);
    }
}

static void announce(const struct sight_server *server, const struct sight_arguments *arguments, FILE *stream)
{
    (void)fprintf(stream, "Serving %s\n", sight_server_url(server));
    (void)fflush(stream);
    struct sight_error why;
    if (sight_option_given(arguments, "open") && !sight_browser_open(sight_server_url(server), &why))
        sight_warn("%s", why.message);
}

static int serve_files(struct sight_server *server, struct sight_served *served,
                       const struct sight_arguments *arguments, struct sight_error *err)
{
    const struct sight_view *view = sight_served_refresh(served, err);
    if (!view)
        return -1;
    sight_warn_if_empty(view, &sight_format_html);
    catch_stop_signals();
    announce(server, arguments, stdout);
    while (!stop_requested)
        sight_server_step(server, STEP_MS);
    return 0;
}

static int serve_command(struct sight_server *server, struct sight_served *served,
                         const struct sight_arguments *arguments, struct sight_error *err)
{
    struct sight_child child;
    catch_stop_signals();
    if (!sight_run_start(&child, arguments, err))
        return -1;
    char *recording = child.output.path;
    served->selection = (struct sight_selection){ .operands = &recording, .count = 1 };
    served->running = true;
    announce(server, arguments, stderr);
    while (!sight_child_poll(&child))
        sight_server_step(server, STEP_MS);
    served->running = false;

    // Ctrl-C is how a server under test is stopped, and its profile is what the user came for.
    bool stays =
        !sight_output_is_empty(&child.output) && (!child.asked_to_end || child.asked_to_end == SIGINT);
    sight_run_finish(&child, sight_option_given(arguments, "quiet"));
    if (stays)
        (void)fprintf(stderr, "The command has ended. Still serving %s until Ctrl-C.\n",
                      sight_server_url(server));
    while (stays && !stop_requested)
        sight_server_step(server, STEP_MS);
    served->selection.operands = NULL;
    return sight_child_pass_status(&child);
}

static bool check_usage(const struct sight_arguments *arguments, struct sight_error *err)
{
    static const char *const for_files[] = { "port", "open", "source", "app", "from", "to" };
    if (arguments->program && arguments->operands.count)
        return sight_fail(err, SIGHT_USAGE, "give a recording or a command, not both");
    if (arguments->program)
        return (!sight_option_given(arguments, "from") && !sight_option_given(arguments, "to")) ||
               sight_fail(err, SIGHT_USAGE, "--from and --to need a recording, not a command");
    if (!arguments->operands.count)
        return sight_fail(err, SIGHT_USAGE, "nothing to serve; give a recording, or a command after --");
    SIGHT_EACH (given, &arguments->options) {
        const char *name = given->option->name;
        size_t i = 0;
        while (i < SIGHT_COUNT(for_files) && strcmp(name, for_files[i]) != 0)
            i++;
        if (i == SIGHT_COUNT(for_files))
            return sight_fail(err, SIGHT_USAGE, "--%s needs a command after --", name);
    }
    return true;
}

static int serve(const struct sight_arguments *arguments, struct sight_error *err)
{
    uint64_t port = PERFETTO_PORT;
    if (!check_usage(arguments, err) || !sight_option_integer(arguments, "port", 0, UINT16_MAX, &port, err))
        return -1;
    struct sight_served served = { .selection = sight_selection_of(arguments, arguments->operands.items,
                                                                   arguments->operands.count) };
    bool chosen = sight_option_given(arguments, "port");
    struct sight_server *server =
        sight_server_create((uint16_t)port, sight_served_respond, &served, chosen ? err : NULL);
    if (!server && !chosen)
        server = sight_server_create(0, sight_served_respond, &served, err);
    int status = server && sight_view_options_parse(&served.options, arguments, NULL, err)
                     ? (arguments->program ? serve_command : serve_files)(server, &served, arguments, err)
                     : -1;
    sight_server_destroy(server);
    sight_served_deinit(&served);
    sight_view_options_deinit(&served.options);
    return status;
}

const struct sight_command sight_command_serve = {
    .name = "serve",
    .usage = "[OPTIONS] (FILE... | DIR... | -- COMMAND...)",
    .summary = "Serve the viewer on this machine, live while a command runs",
    .description =
        "Serves the page of `rbsight view` on 127.0.0.1, under an address with a random token, with links "
        "that open the profile in the Firefox Profiler and in Perfetto. The page follows a recording "
        "that grows, shows the application's source, and reads the detail of a long input as you zoom in.\n\n"
        "A command is profiled as by `rbsight run`, with the same options. Once it has ended, the page is "
        "served until Ctrl-C, and rbsight then ends as the command did.",
    .options =
        (const struct sight_option[]){
            { .name = "port",
              .value = "PORT",
              .help = "Listen here; 0 for any (default: 9001 if it is free)" },
            { .name = "open", .help = "Open the page with $BROWSER or xdg-open" },
            SIGHT_SOURCE_OPTION,
            SIGHT_APP_OPTION,
            SIGHT_WINDOW_OPTIONS,
            SIGHT_RUN_OPTIONS,
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "rbsight serve app.rbsight", "Serve a recording" },
            { "rbsight serve --open -- bundle exec puma", "Watch a server while you load it" },
            { 0 },
        },
    .launch = SIGHT_LAUNCHES_AFTER_DASHES,
    .run = serve,
};
