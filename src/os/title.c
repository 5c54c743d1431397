#include "os/title.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

struct word {
    const char *text;
    size_t size; // 0 after the last
};

struct words {
    const char *at, *end;
    char separator;
};

struct name {
    char *text;
    size_t room;
};

static struct word next_word(struct words *words)
{
    while (words->at < words->end && *words->at == words->separator)
        words->at++;
    struct word word = { words->at, 0 };
    for (; words->at < words->end && *words->at != words->separator; words->at++)
        word.size++;
    return word;
}

// `patterns` are a shell's, and end in NULL.
static bool matches_any(struct word word, const char *const *patterns)
{
    char text[32];
    if (word.size >= sizeof text)
        return false;
    *(char *)mempcpy(text, word.text, word.size) = '\0';
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

#define MATCHES(word, ...) matches_any(word, (const char *const[]){ __VA_ARGS__, NULL })

static void add(const struct name *name, struct word word)
{
    size_t used = strlen(name->text);
    if (word.size)
        snprintf(name->text + used, name->room - used, "%s%.*s", used ? " " : "", (int)word.size, word.text);
}

static struct word base_name(struct word path)
{
    const char *slash = memrchr(path.text, '/', path.size);
    return slash ? (struct word){ slash + 1, path.size - (size_t)(slash + 1 - path.text) } : path;
}

// Of a cluster such as -wIlib, the first letter that takes a value; or else its end.
static size_t valued_letter(struct word option)
{
    size_t at = 1;
    while (at < option.size && !strchr("eCXEIrFix:", option.text[at]))
        at += option.text[at] == 'K' ? 2 : 1;
    return at;
}

// A title can have options that Ruby lacks, and the next word may be such an option's value.
static bool is_foreign_option(struct word option)
{
    struct word start = { option.text, SIGHT_MIN(option.size, strlen("--disable")) };
    return option.text[1] == '-' && !memchr(option.text, '=', option.size) &&
           !MATCHES(start, "--jit*", "--?jit*", "--enable*", "--disable", "--debug*", "--verbose",
                    "--yydebug");
}

// Passes over Ruby's own options. "-e" and "-" stand for a program without a file.
static struct word find_script(struct words *words)
{
    for (;;) {
        struct word word = next_word(words);
        if (word.size < 2 || word.text[0] != '-')
            return word;
        if (MATCHES(word, "--"))
            return next_word(words);
        size_t at = word.text[1] == '-' ? word.size : valued_letter(word);
        if (at < word.size && word.text[at] == 'e')
            return (struct word){ "-e", 2 };
        if ((at + 1 == word.size && strchr("CXEIr", word.text[at])) ||
            MATCHES(word, "--enable", "--disable", "--*encoding", "--dump", "--parser", "--backtrace-limit",
                    "--crash-report"))
            next_word(words);
        else if (is_foreign_option(word))
            return (struct word){ word.text, 0 };
    }
}

static void add_ruby_command(const struct name *name, struct word ruby, struct words *words)
{
    struct word script = find_script(words);
    add(name, ruby);
    add(name, script);
    if (!MATCHES(base_name(script), "bundle", "bundler"))
        return;
    struct word verb = next_word(words);
    struct word command = next_word(words);
    if (MATCHES(verb, "exec") && command.size && !memchr(command.text, ' ', command.size) &&
        !memchr(command.text, '=', command.size) && command.text[0] != '-') {
        add(name, verb);
        add(name, command);
    }
}

// Up to the first character that a file's name seldom has, as in "resque-2.6:" and "solid-queue-worker(1.2)".
static struct word program_in(struct word word)
{
    size_t size = 0;
    while (size < word.size && !strchr(":=@?,;([{<\"'\t\n", word.text[size]))
        size++;
    return size ? (struct word){ word.text, size + (size + 1 == word.size && word.text[size] == ':') }
                : (struct word){ "?", 1 };
}

static bool is_role(struct word word)
{
    return MATCHES(word, "master", "cluster", "worker", "mold", "monitor", "service", "server", "app",
                   "scheduler", "supervisor", "dispatcher", "RubyApp", "AppPreloader", "worker\\[[0-9]]",
                   "worker\\[[0-9][0-9]]", "worker\\[[0-9][0-9][0-9]]");
}

static void add_role(const struct name *name, struct words *words)
{
    for (bool numbered = false;;) {
        struct word word = next_word(words);
        bool last = word.size && word.text[word.size - 1] == ':';
        word.size -= last;
        if (MATCHES(word, "(gen:*)")) // Pitchfork's
            continue;
        if (!is_role(word) && !(numbered && MATCHES(word, "[0-9]", "[0-9][0-9]", "[0-9][0-9][0-9]")))
            return;
        add(name, word);
        numbered = MATCHES(word, "worker", "mold");
        if (last)
            return;
    }
}

static bool is_ruby(struct word program)
{
    return MATCHES(base_name(program), "ruby", "ruby[0-9]*", "ruby-[0-9]*", "miniruby");
}

void sight_title_without_arguments(const char *line, size_t size, char *name, size_t room)
{
    const struct name kept = { name, room };
    name[0] = '\0';
    // setproctitle pads with spaces or NULs.
    while (size && (!line[size - 1] || line[size - 1] == ' '))
        size--;
    struct words words = { line, line + size, '\0' };
    struct word first = next_word(&words);
    // A title is one argument with spaces in it.
    bool has_arguments = words.at < words.end && is_ruby(first);
    if (!has_arguments) {
        words = (struct words){ first.text, first.text + first.size, ' ' };
        first = next_word(&words);
    }
    if (is_ruby(first)) {
        add_ruby_command(&kept, first, &words);
    } else if (size) {
        add(&kept, program_in(first));
        add_role(&kept, &words);
    }
}
