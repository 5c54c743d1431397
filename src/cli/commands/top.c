#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands/record_target.h"
#include "cli/interrupts.h"
#include "cli/terminal.h"
#include "os/replace.h"
#include "profile/reader.h"
#include "report/formats.h"
#include "report/top.h"

enum {
    FIRST_REFRESH_MS = 300,
    REFRESH_MS = 1000,
    REFRESHES_SHOWN = 5,
    DEFAULT_ROWS = 40,
};

// The other screen, no cursor, and long lines cut at the edge.
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

struct top {
    struct sight_recorder *recorder;
    struct sight_buffer recent[REFRESHES_SHOWN]; // recordings, the oldest at `next`
    size_t next;
    struct sight_view_options view;
    pid_t pid;
    bool on_terminal, reads_keys, quit;
    struct termios saved;
    struct sight_error last_word; // on the process, for after the screen is gone
};

static bool print(const char *text, struct sight_error *err)
{
    struct sight_buffer contents = { .bytes = (uint8_t *)text, .size = strlen(text) };
    return sight_file_replace("/dev/stdout", &contents, err);
}

static void enter_screen(struct top *top)
{
    top->on_terminal = sight_takes_escapes(STDOUT_FILENO);
    if (!top->on_terminal)
        return;
    top->view.color = sight_wants_color(STDOUT_FILENO);
    top->reads_keys = tcgetattr(STDIN_FILENO, &top->saved) == 0;
    if (top->reads_keys) {
        struct termios keys = top->saved;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        // Either would leave the shell on our screen.
        keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
        keys.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    print(ENTER_SCREEN, NULL);
}

static void leave_screen(const struct top *top)
{
    if (top->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &top->saved);
    if (top->on_terminal)
        print(LEAVE_SCREEN, NULL);
}

static bool write_screen(const struct top *top, struct sight_buffer *text, struct sight_error *err)
{
    struct winsize window = { 0 };
    if (top->on_terminal)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    struct sight_profile profile;
    struct sight_view view = { 0 };
    bool ok = sight_profile_init(&profile) || sight_fail_memory(err);
    for (size_t i = 0; ok && i < REFRESHES_SHOWN; i++) {
        const struct sight_buffer *recording = &top->recent[(top->next + i) % REFRESHES_SHOWN];
        ok = !recording->size || sight_recording_read(&profile, recording->bytes, recording->size, err);
    }
    if (ok)
        sight_profile_finish(&profile);
    ok = ok && sight_view_init(&view, &profile, &top->view, err) &&
         sight_dashboard_write(&view, window.ws_row ? window.ws_row - 1U : DEFAULT_ROWS, text, err);
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
    return ok;
}

static bool draw(const struct top *top, struct sight_error *err)
{
    struct sight_buffer text = { 0 };
    struct sight_buffer screen = { 0 };
    bool ok = write_screen(top, &text, err);
    if (top->on_terminal) {
        sight_buffer_text(&screen, "\033[H");
        for (const char *line = sight_buffer_string(&text), *end; (end = strchr(line, '\n')); line = end + 1)
            sight_buffer_printf(&screen, "\033[K%.*s\n", (int)(end - line), line);
        sight_buffer_text(&screen, "\033[J\033[999Hc CPU   w wall   g GVL caused   q quit");
    } else {
        sight_buffer_printf(&screen, "%s\n", sight_buffer_string(&text));
    }
    ok = ok && print(sight_buffer_string(&screen), err);
    sight_buffer_deinit(&text);
    sight_buffer_deinit(&screen);
    return ok;
}

static bool refresh(struct top *top, struct sight_error *err)
{
    struct sight_buffer *recording = &top->recent[top->next];
    top->next = (top->next + 1) % REFRESHES_SHOWN;
    recording->size = 0;
    return sight_recorder_flush(top->recorder, SIGHT_FLUSH_RESTART, recording, err) && draw(top, err);
}

static bool read_key(struct top *top, struct sight_error *err)
{
    char key;
    if (!top->reads_keys || poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) <= 0)
        return true;
    top->quit = read(STDIN_FILENO, &key, 1) != 1 || key == 'q';
    if (top->quit || (key != 'c' && key != 'w' && key != 'g'))
        return true;
    top->view.metric = key == 'c'   ? SIGHT_METRIC_CPU
                       : key == 'w' ? SIGHT_METRIC_WALL
                                    : SIGHT_METRIC_GVL_CAUSED;
    return draw(top, err);
}

static bool watch(struct top *top, uint64_t duration_ns, bool children, struct sight_error *err)
{
    uint64_t now_ns = sight_now_ns();
    uint64_t end_ns = duration_ns ? now_ns + duration_ns : UINT64_MAX;
    uint64_t refresh_ns = now_ns + (top->on_terminal ? FIRST_REFRESH_MS : REFRESH_MS) * SIGHT_MS;
    for (uint64_t attached_ns = now_ns; now_ns < end_ns && !top->quit && !sight_interrupted();) {
        if (!sight_recorder_step(top->recorder, SIGHT_MIN(refresh_ns, end_ns), err) || !read_key(top, err))
            return false;
        now_ns = sight_now_ns();
        top->quit |= sight_record_is_over(top->recorder, children, now_ns, &attached_ns);
        if (now_ns >= SIGHT_MIN(refresh_ns, end_ns) || top->quit) {
            if (!refresh(top, err))
                return false;
            refresh_ns = now_ns + REFRESH_MS * SIGHT_MS;
        }
    }
    return true;
}

static void notify(void *context, pid_t pid, const struct sight_error *what)
{
    struct top *top = context;
    if (pid == top->pid || what->code != SIGHT_NOT_FOUND)
        top->last_word = *what;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct top top = { 0 };
    struct sight_recorder_options options;
    uint64_t duration_ns;
    if (!sight_read_pid(arguments, &top.pid, err) ||
        !sight_read_recorder_options(arguments, &options, &duration_ns, err) ||
        !(top.pid || sight_fail(err, SIGHT_USAGE, "give a process as -p PID")))
        return -1;
    options.notify = notify;
    options.context = &top;
    top.recorder = sight_record_process(&options, top.pid, err);
    if (!top.recorder)
        return -1;
    sight_catch_interrupts();
    enter_screen(&top);
    bool ok = watch(&top, duration_ns, options.children, err);
    leave_screen(&top);
    if (top.last_word.code)
        sight_warn("%s", top.last_word.message);
    sight_recorder_destroy(top.recorder);
    for (size_t i = 0; i < REFRESHES_SHOWN; i++)
        sight_buffer_deinit(&top.recent[i]);
    return ok ? 0 : -1;
}

const struct sight_command sight_command_top = {
    .name = "top",
    .library = "elfutils",
    .usage = "-p PID [OPTIONS]",
    .summary = "Watch a running Ruby's threads and hottest methods",
    .description = "Shows the last five seconds, and what each thread is doing now. The keys c, w and g rank "
                   "methods by CPU time, wall time and the GVL waits that they cause; q quits. Without a "
                   "terminal it prints a screen each second.",
    .options = (const struct sight_option[]){ SIGHT_OPTION_PID,
                                              SIGHT_RECORDER_OPTIONS,
                                              SIGHT_STACK_OPTIONS,
                                              SIGHT_OPTION_FORCE_VERSION,
                                              { 0 } },
    .examples =
        (const struct sight_example[]){
            { "sudo rbsight top -p 4312", "Watch a process" },
            { "sudo rbsight top -p 4312 -s", "Watch a server with its workers" },
            { 0 },
        },
    .run = run,
};
