#include <string.h>

#include "findings/slowdown.h"
#include "profile/step.h"
#include "report/words/evidence.h"

enum {
    MOST_INPUTS_SIZE = 400 // in a suggested command
};

static struct sight_date date_of(const struct sight_view *view, uint64_t time_ns)
{
    uint64_t start_ns = view->profile->start_epoch_ns;
    bool one_day = strcmp(sight_date_as("%F", start_ns + view->from_ns).text,
                          sight_date_as("%F", start_ns + view->to_ns).text) == 0;
    const char *const formats[2][2] = { { "%F %T %Z", "%T %Z" }, { "%F %R %Z", "%R %Z" } };
    return sight_date_as(formats[(start_ns + time_ns) % sight_step_ns(SIGHT_STEP_MINUTE) == 0][one_day],
                         start_ns + time_ns);
}

static void add_shell_path(struct sight_buffer *out, const char *path)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+,";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    sight_buffer_printf(out, " %s%s", quote, *path == '-' ? "./" : "");
    for (; *path; path++) {
        if (*path == '\'')
            sight_buffer_text(out, "'\\'");
        sight_buffer_byte(out, (uint8_t)*path);
    }
    sight_buffer_text(out, quote);
}

// Stdin cannot be read again, and a long list of files would bury the finding, so those get a placeholder.
static void suggest_diff(const struct sight_view *view, const struct sight_cost_step *step,
                         struct sight_words *words)
{
    struct sight_buffer inputs = { 0 };
    bool named = view->options.input_count > 0;
    for (size_t i = 0; named && i < view->options.input_count; i++) {
        add_shell_path(&inputs, view->options.inputs[i]);
        named =
            strcmp(view->options.inputs[i], "-") != 0 && !inputs.failed && inputs.size <= MOST_INPUTS_SIZE;
    }
    sight_add_evidence(
        words, "Compare: rbsight diff%s --at %s%s%s", named ? sight_buffer_string(&inputs) : " FILE...",
        sight_date_iso(view->profile->start_epoch_ns + step->at_ns).text, step->fell_back ? " --to " : "",
        step->fell_back ? sight_date_iso(view->profile->start_epoch_ns + step->until_ns).text : "");
    sight_buffer_deinit(&inputs);
}

void sight_word_slowdown(const struct sight_view *view, const struct sight_finding *finding,
                         struct sight_words *words)
{
    const struct sight_slowdown *facts = finding->facts;
    const struct sight_cost_step *step = &facts->step;
    sight_buffer_printf(&words->message, "%s got slower at %s, from %s to %s a request, in %s",
                        sight_string(&view->profile->catalog, step->endpoint),
                        date_of(view, step->at_ns).text, sight_amount_ns(step->cost_before_ns).text,
                        sight_amount_ns(step->cost_after_ns).text, finding->culprit.function);
    sight_add_evidence(
        words, "%s went from %s to %s a request, %s", sight_phrase_site(view, finding->culprit).text,
        facts->before_ns > 0 ? sight_amount_ns(facts->before_ns).text : "nothing",
        sight_amount_ns(facts->before_ns + facts->rise_ns).text, facts->waiting ? "waiting" : "on the CPU");
    sight_add_evidence(words, "%s before and %s after, without their waits for the GVL, locks or a CPU",
                       sight_phrase_count(step->requests_before, "request", "requests").text,
                       sight_amount_count((double)step->requests_after).text);
    if (step->fell_back)
        sight_add_evidence(words, "It lasted until %s", date_of(view, step->until_ns).text);
    suggest_diff(view, step, words);
    sight_buffer_text(&words->suggestion,
                      "see what was deployed or changed then, in that method or in what it calls");
}

void sight_add_slowdown_keys(const struct sight_view *view, const struct sight_finding *finding,
                             struct sight_json *json)
{
    const struct sight_slowdown *facts = finding->facts;
    sight_json_string(json, "endpoint", sight_string(&view->profile->catalog, facts->step.endpoint));
    sight_json_string(json, "since", sight_date_iso(view->profile->start_epoch_ns + facts->step.at_ns).text);
}
