#include "findings/slow_require.h"
#include "report/words/evidence.h"

static void suggest(const struct sight_finding *finding, const struct sight_slow_require *slow,
                    struct sight_buffer *out)
{
    sight_buffer_text(out,
                      slow->gem.owner == SIGHT_OWNER_GEM
                          ? "require it where it is first used (`require: false` in a Gemfile), or only the "
                            "parts that are"
                          : "require it where it is first used, or `autoload` its parts");
    if (slow->heaviest_ns > finding->saving_ns / 2)
        sight_buffer_text(out, "; or put off the work that it does as it loads");
    else if (slow->loading_ns > finding->saving_ns / 2 && !slow->cached)
        sight_buffer_text(out, "; or cache the compiled code with Bootsnap");
}

void sight_word_slow_require(const struct sight_view *view, const struct sight_finding *finding,
                             struct sight_words *words)
{
    const struct sight_slow_require *slow = finding->facts;
    struct sight_phrase file = sight_phrase_required(view, slow->file);
    sight_buffer_text(&words->message, "Loading ");
    if (*slow->gem.name)
        sight_buffer_text(&words->message, slow->gem.name);
    else if (slow->asked_for > 1)
        sight_buffer_printf(&words->message, "%s such as %s",
                            sight_phrase_count(slow->asked_for, "file", "files").text, file.text);
    else
        sight_buffer_text(&words->message, file.text);
    sight_buffer_printf(&words->message, " takes %s, %s of the %s",
                        sight_amount_ns((double)finding->saving_ns).text,
                        sight_amount_percent((double)finding->saving_ns, (double)slow->whole_ns, false).text,
                        slow->of_boot ? "boot" : "run");
    sight_add_evidence(words, "Required in %s", sight_phrase_site(view, finding->culprit).text);
    sight_add_evidence(words, "%s: %s searching, parsing and compiling, and %s running",
                       sight_phrase_count(finding->count, "file", "files").text,
                       sight_amount_ns((double)slow->loading_ns).text,
                       sight_amount_ns((double)SIGHT_EXCESS(finding->saving_ns, slow->loading_ns)).text);
    if (finding->count > 1 && slow->heaviest_ns > finding->saving_ns / 4)
        sight_add_evidence(words, "%s alone runs for %s",
                           sight_phrase_required(view, slow->heaviest_file).text,
                           sight_amount_ns((double)slow->heaviest_ns).text);
    suggest(finding, slow, &words->suggestion);
}

void sight_slow_require_keys(const struct sight_view *view, const struct sight_finding *finding,
                             struct sight_json *json)
{
    const struct sight_slow_require *slow = finding->facts;
    sight_json_string(json, "required_file", sight_string(&view->profile->catalog, slow->file));
    sight_json_string(json, "gem", *slow->gem.name ? slow->gem.name : NULL);
}
