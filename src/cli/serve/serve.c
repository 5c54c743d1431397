#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands/run.h"
#include "cli/reporting.h"
#include "cli/serve/browser.h"
#include "cli/serve/server.h"
#include "cli/terminal.h"
#include "history/inputs.h"
#include "report/formats.h"
#include "report/html/page.h"

enum {
    PERFETTO_PORT = 9001, // the only one that its page may fetch from
    STEP_MS = 100,
    // A directory changes each second. One that is slow to read is read for a tenth of the time at most.
    SLOW_LOAD_MS = 500,
    REST_PER_LOAD = 9,
};

// What the page links to. Each is named after its format.
static const struct {
    const char *format, *allowed_origin;
} exports[] = {
    { "firefox", "https://profiler.firefox.com" },
    { "perfetto", "https://ui.perfetto.dev" },
    { "html", NULL },
};

struct loaded {
    struct sight_profile profile;
    struct sight_view view;
    struct sight_buffer data; // for the page; empty until it asks
    uint64_t version, fresh_until_ns;
};

struct site {
    struct sight_selection selection;
    struct loaded *loaded; // may be NULL
    bool running;
};

static volatile sig_atomic_t stop_requested;

// Changes whenever one of the files does. Pipes can be read only once, so with one it never changes.
static uint64_t version_of(const struct site *site)
{
    const struct loaded *loaded = site->loaded;
    uint64_t version = loaded && sight_now_ns() < loaded->fresh_until_ns
                           ? 0
                           : sight_inputs_version(site->selection.operands, site->selection.count);
    return version || !loaded ? version : loaded->version;
}

static void unload(struct loaded *loaded)
{
    if (!loaded)
        return;
    sight_buffer_deinit(&loaded->data);
    sight_view_deinit(&loaded->view);
    sight_profile_deinit(&loaded->profile);
    free(loaded);
}

static bool refresh(struct site *site, struct sight_error *err)
{
    uint64_t version = version_of(site);
    if (site->loaded && site->loaded->version == version)
        return true;
    struct loaded *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return sight_fail_memory(err);
    fresh->version = version;
    uint64_t began_ns = sight_now_ns();
    struct sight_view_options options = { 0 };
    site->selection.for_timeline = true;
    if (!sight_history_load(&fresh->profile, &site->selection, &options, err) ||
        !sight_view_init(&fresh->view, &fresh->profile, &options, err)) {
        unload(fresh);
        return false;
    }
    uint64_t took_ns = sight_now_ns() - began_ns;
    fresh->fresh_until_ns = took_ns > SLOW_LOAD_MS * SIGHT_MS ? sight_now_ns() + REST_PER_LOAD * took_ns : 0;
    unload(site->loaded);
    site->loaded = fresh;
    return true;
}

static bool send_data(struct site *site, struct sight_response *response, struct sight_error *err)
{
    if (!refresh(site, err))
        return false;
    struct sight_buffer *data = &site->loaded->data;
    if (!data->size && !sight_html_data(&site->loaded->view, data, err)) {
        sight_buffer_deinit(data);
        return false;
    }
    response->media_type = "application/gzip";
    sight_buffer_append(&response->body, data->bytes, data->size);
    return true;
}

static bool send_export(struct site *site, const char *name, struct sight_response *response,
                        struct sight_error *err)
{
    for (size_t i = 0; i < SIGHT_COUNT(exports); i++) {
        if (strcmp(name, exports[i].format) != 0)
            continue;
        const struct sight_format *format = sight_format_pick(name, NULL, err);
        if (!format || !refresh(site, err) || !format->write(&site->loaded->view, &response->body, err))
            return false;
        response->media_type = format->media_type;
        response->download_suffix = format->suffixes[0];
        response->allowed_origin = exports[i].allowed_origin;
        return true;
    }
    response->status = SIGHT_STATUS_NOT_FOUND;
    sight_buffer_text(&response->body, "There is no such page.\n");
    return true;
}

static void respond(void *context, const char *name, struct sight_response *response)
{
    struct site *site = context;
    struct sight_error err;
    if (!*name) {
        response->media_type = "text/html; charset=utf-8";
        sight_html_page(NULL, &response->body);
    } else if (strcmp(name, "status") == 0) {
        response->media_type = "application/json";
        sight_buffer_printf(&response->body, "{\"version\": \"%" PRIx64 "\", \"running\": %s}\n",
                            version_of(site), site->running ? "true" : "false");
    } else if (!(strcmp(name, "data") == 0 ? send_data(site, response, &err)
                                           : send_export(site, name, response, &err))) {
        response->status = SIGHT_STATUS_UNAVAILABLE;
        sight_buffer_deinit(&response->body);
        sight_text_printable(&response->body, err.message);
    }
}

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

static int serve_files(struct sight_server *server, struct site *site,
                       const struct sight_arguments *arguments, struct sight_error *err)
{
    if (!refresh(site, err))
        return -1;
    sight_warn_if_empty(&site->loaded->view, &sight_format_html);
    catch_stop_signals();
    announce(server, arguments, stdout);
    while (!stop_requested)
        sight_server_step(server, STEP_MS);
    return 0;
}

static int serve_command(struct sight_server *server, struct site *site,
                         const struct sight_arguments *arguments, struct sight_error *err)
{
    struct sight_child child;
    catch_stop_signals();
    if (!sight_run_start(&child, arguments, err))
        return -1;
    char *recording = child.output.path;
    *site = (struct site){ .selection = { .operands = &recording, .count = 1 }, .running = true };
    announce(server, arguments, stderr);
    while (!sight_child_poll(&child))
        sight_server_step(server, STEP_MS);
    site->running = false;

    // Ctrl-C is how a server under test is stopped, and its profile is what the user came for.
    bool stays =
        !sight_output_is_empty(&child.output) && (!child.asked_to_end || child.asked_to_end == SIGINT);
    sight_run_finish(&child, sight_option_given(arguments, "quiet"));
    if (stays)
        (void)fprintf(stderr, "The command has ended. Still serving %s until Ctrl-C.\n",
                      sight_server_url(server));
    while (stays && !stop_requested)
        sight_server_step(server, STEP_MS);
    site->selection.operands = NULL;
    return sight_child_pass_status(&child);
}

static bool check_usage(const struct sight_arguments *arguments, struct sight_error *err)
{
    if (arguments->program && arguments->operands.count)
        return sight_fail(err, SIGHT_USAGE, "give a recording or a command, not both");
    if (arguments->program)
        return (!sight_option_given(arguments, "from") && !sight_option_given(arguments, "to")) ||
               sight_fail(err, SIGHT_USAGE, "--from and --to need a recording, not a command");
    if (!arguments->operands.count)
        return sight_fail(err, SIGHT_USAGE, "nothing to serve; give a recording, or a command after --");
    SIGHT_EACH (given, &arguments->options) {
        const char *name = given->option->name;
        if (strcmp(name, "port") != 0 && strcmp(name, "open") != 0 && strcmp(name, "from") != 0 &&
            strcmp(name, "to") != 0)
            return sight_fail(err, SIGHT_USAGE, "--%s needs a command after --", name);
    }
    return true;
}

static int serve(const struct sight_arguments *arguments, struct sight_error *err)
{
    uint64_t port = PERFETTO_PORT;
    if (!check_usage(arguments, err) || !sight_option_integer(arguments, "port", 0, UINT16_MAX, &port, err))
        return -1;
    struct site site = { .selection = sight_selection_of(arguments, arguments->operands.items,
                                                         arguments->operands.count) };
    bool chosen = sight_option_given(arguments, "port");
    struct sight_server *server = sight_server_create((uint16_t)port, respond, &site, chosen ? err : NULL);
    if (!server && !chosen)
        server = sight_server_create(0, respond, &site, err);
    if (!server)
        return -1;
    int status = (arguments->program ? serve_command : serve_files)(server, &site, arguments, err);
    sight_server_destroy(server);
    unload(site.loaded);
    return status;
}

const struct sight_command sight_command_serve = {
    .name = "serve",
    .usage = "[OPTIONS] (FILE... | DIR... | -- COMMAND...)",
    .summary = "Serve the viewer on this machine, live while a command runs",
    .description =
        "Serves the page of `rbsight view` on 127.0.0.1, under an address with a random token, with links "
        "that open the profile in the Firefox Profiler and in Perfetto. The page follows a recording "
        "that grows.\n\n"
        "A command is profiled as by `rbsight run`, with the same options. Once it has ended, the page is "
        "served until Ctrl-C, and rbsight then ends as the command did.",
    .options =
        (const struct sight_option[]){
            { .name = "port",
              .value = "PORT",
              .help = "Listen here; 0 for any (default: 9001 if it is free)" },
            { .name = "open", .help = "Open the page with $BROWSER or xdg-open" },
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
