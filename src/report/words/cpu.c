// Where the CPU time goes.
#include <stdio.h>
#include <string.h>

#include "findings/cpu/causes.h"
#include "report/words/evidence.h"

// "Cell#number spends 80% of the CPU time DEED", and its place.
static void word_cause(const struct sight_view *view, const struct sight_finding *finding, const char *deed,
                       struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    sight_name_endpoint(view, cause->endpoint, words);
    sight_buffer_printf(&words->message, "%s takes %s of %s%s", finding->culprit.function,
                        sight_share(cause->part_ns, cause->whole_ns).text,
                        cause->endpoint ? "its time" : "the CPU time", deed);
    sight_add_evidence(words, "%s, mostly%s%s at %s", sight_amount_ns((double)finding->saving_ns).text,
                       cause->operation ? " in " : "",
                       cause->operation ? sight_leaf_name(view, cause->operation) : "",
                       sight_phrase_site(view, finding->culprit).text);
}

static void word_loop(const struct sight_view *view, const struct sight_cpu_cause *cause,
                      struct sight_words *words)
{
    if (cause->loop)
        sight_add_evidence(words, "For each turn of the loop in %s",
                           sight_phrase_stack(view, cause->loop).text);
}

void sight_word_hot_spot(const struct sight_view *view, const struct sight_finding *finding,
                         struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    word_cause(view, finding, "", words);
    if (view->code.stacks[cause->loop].site_method != view->code.stacks[finding->stack].site_method)
        word_loop(view, cause, words);
    sight_buffer_text(&words->suggestion,
                      "call it less often, keep its results, or make it cheaper; --method shows its lines");
}

static const char *remedy_for(const char *operation, bool copies)
{
    if (strstr(operation, "Hash#merge"))
        return "change one Hash in place, with []= or merge!";
    if (strstr(operation, "Hash#"))
        return "look it up by key, or keep a second Hash by what you search for";
    if (strstr(operation, "#sort") || strstr(operation, "#uniq") || strstr(operation, "#flatten"))
        return "do this once, after the loop";
    if (strstr(operation, "#include?") || strstr(operation, "#member?"))
        return "keep the items in a Set, and ask that";
    return copies ? "append in place with << or concat, or collect the parts and join them once"
                  : "index the items in a Hash before the loop, as with to_h, group_by or tally";
}

void sight_word_quadratic(const struct sight_view *view, const struct sight_finding *finding,
                          struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    word_cause(view, finding,
               cause->builds ? ", copying a whole collection or string again and again"
                             : ", going through a whole collection again and again",
               words);
    word_loop(view, cause, words);
    sight_buffer_text(
        &words->suggestion,
        remedy_for(cause->operation ? sight_leaf_name(view, cause->operation) : "", cause->builds));
}

void sight_word_slow_regexp(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    word_cause(view, finding, cause->builds ? ", compiling regexps" : ", matching regexps", words);
    sight_buffer_text(&words->suggestion, cause->builds
                                              ? "build each regexp once, and keep it in a constant or a Hash"
                                              : "anchor the pattern and take out nested or overlapping "
                                                "repeats, or rule texts out first with include?");
}

void sight_word_exceptions(const struct sight_view *view, const struct sight_finding *finding,
                           struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    word_cause(view, finding, ", raising exceptions", words);
    sight_add_evidence(words, "About %s raised%s%s", sight_amount_count((double)finding->count).text,
                       cause->class_name ? ", such as " : "",
                       sight_string(&view->profile->catalog, cause->class_name));
    const char *operation = cause->operation ? sight_leaf_name(view, cause->operation) : "";
    if (strcmp(operation, "Kernel#Integer") == 0 || strcmp(operation, "Kernel#Float") == 0)
        sight_buffer_text(&words->suggestion, "pass exception: false, which gives nil instead");
    else
        sight_buffer_text(&words->suggestion,
                          cause->operation ? "test the input first, or use a form that returns nil"
                                           : "return a value for the expected case, or use throw and catch");
}

void sight_word_cache_invalidation(const struct sight_view *view, const struct sight_finding *finding,
                                   struct sight_words *words)
{
    const struct sight_cpu_cause *cause = finding->facts;
    const char *operation = sight_leaf_name(view, cause->operation);
    bool constants = strstr(operation, "const") != NULL;
    sight_name_endpoint(view, cause->endpoint, words);
    sight_buffer_printf(
        &words->message, "%s keeps %s after warm-up, for at least %s of %s", finding->culprit.function,
        constants ? "changing constants" : "making or changing classes",
        sight_share(cause->part_ns, cause->whole_ns).text, cause->endpoint ? "its time" : "the CPU time");
    sight_add_evidence(words, "%s in %s and its like, at %s",
                       sight_amount_ns((double)(finding->saving_ns - cause->recompiling_ns)).text, operation,
                       sight_phrase_site(view, finding->culprit).text);
    if (cause->recompiling_ns)
        sight_add_evidence(words, "And %s in which the JIT wrote code again",
                           sight_amount_ns((double)cause->recompiling_ns).text);
    else
        sight_add_evidence(words, "Each change also makes %s miss their caches",
                           constants ? "lookups" : "calls");
    sight_buffer_text(
        &words->suggestion,
        constants ? "keep what changes in a variable, or in a Hash that the constant holds"
        : strstr(operation, "OpenStruct")
            ? "use a Struct, a Data or a Hash"
            : "define the classes and methods once, at boot; wrap the object instead of changing it");
}
