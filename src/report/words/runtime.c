// What the program runs on: the garbage collector, the JIT and the CPUs.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "findings/cpu/cpu_starvation.h"
#include "findings/cpu/gc_pressure.h"
#include "findings/cpu/jit.h"
#include "report/words/evidence.h"

static void word_source(const struct sight_view *view, const struct sight_finding *finding,
                        struct sight_words *words)
{
    const struct sight_gc_pressure *facts = finding->facts;
    struct sight_amount share = sight_amount_percent(facts->top_share, 1, false);
    if (!finding->stack && facts->top_stack)
        sight_add_evidence(words, "No method stands out: the largest has %s of %s", share.text,
                           facts->allocated_bytes ? "the bytes" : "it");
    else if (facts->allocated_bytes)
        sight_add_evidence(words, "%s of the %s allocated%s%s%s come from %s", share.text,
                           sight_amount_bytes((double)facts->allocated_bytes).text,
                           facts->class_name ? ", mostly " : "",
                           sight_string(&view->profile->catalog, facts->class_name),
                           facts->class_name ? "," : "", sight_phrase_site(view, finding->culprit).text);
    else if (finding->stack)
        sight_add_evidence(words, "%s of it ran in %s", share.text,
                           sight_phrase_site(view, finding->culprit).text);
    if (facts->hot_share > 0)
        sight_add_evidence(words, "That method takes %s of the CPU time, with its allocating",
                           sight_amount_percent(facts->hot_share, 1, false).text);
    if (facts->objects_stack)
        sight_add_evidence(words, "%s of the objects come from %s",
                           sight_amount_percent(facts->objects_share, 1, false).text,
                           sight_phrase_stack(view, facts->objects_stack).text);
}

static void word_setting(const struct sight_gc_pressure *facts, struct sight_buffer *out)
{
    if (facts->setting == SIGHT_GC_MORE_MALLOC)
        sight_buffer_printf(out, "RUBY_GC_MALLOC_LIMIT=%" PRIu64 " RUBY_GC_MALLOC_LIMIT_MAX=%" PRIu64,
                            facts->value, facts->value);
    else if (facts->sized_heaps) // Each size has twice the last one's slots, and gets as much memory.
        sight_buffer_printf(out,
                            "RUBY_GC_HEAP_0_INIT_SLOTS=%" PRIu64 " RUBY_GC_HEAP_1_INIT_SLOTS=%" PRIu64
                            " RUBY_GC_HEAP_2_INIT_SLOTS=%" PRIu64,
                            facts->value / 2, facts->value / 8, facts->value / 16);
    else
        sight_buffer_printf(out, "RUBY_GC_HEAP_INIT_SLOTS=%" PRIu64, facts->value);
    // Ruby's own ceilings for the two.
    if (facts->malloc_next)
        sight_buffer_text(out, " RUBY_GC_MALLOC_LIMIT=33554432 RUBY_GC_OLDMALLOC_LIMIT=134217728");
    sight_buffer_printf(out, " makes collections rarer, for up to %s more memory",
                        sight_amount_bytes((double)facts->extra_bytes).text);
}

void sight_word_gc_pressure(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_words *words)
{
    const struct sight_gc_pressure *facts = finding->facts;
    struct sight_amount share = sight_share(finding->saving_ns, facts->cpu_ns);
    sight_buffer_printf(&words->message, "GC took %s of Ruby's CPU time%s: %s", share.text,
                        strcmp(share.text, sight_amount_percent(facts->overall_share, 1, false).text)
                            ? " in the worst processes"
                            : "",
                        sight_amount_ns((double)finding->saving_ns).text);
    if (finding->count)
        sight_buffer_printf(&words->message, " in %s",
                            sight_phrase_count(finding->count, "run", "runs").text);
    if (facts->cause)
        sight_buffer_printf(&words->message, ", mostly triggered by %s",
                            facts->asked_for ? "GC.start"
                                             : sight_string(&view->profile->catalog, facts->cause));
    word_source(view, finding, words);
    if (facts->asked_for) {
        sight_buffer_text(&words->suggestion, "call GC.start less often, or not at all");
        return;
    }
    if (finding->stack || !facts->setting)
        sight_buffer_printf(&words->suggestion, "allocate less%s%s%s", finding->stack ? " here" : "",
                            facts->allocated_bytes ? ": change objects in place, or reuse them"
                                                   : "; `rbsight run --alloc` shows what is allocated where",
                            facts->setting ? ". Or " : "");
    if (facts->setting)
        word_setting(facts, &words->suggestion);
}

void sight_word_cpu_starvation(const struct sight_view *view, const struct sight_finding *finding,
                               struct sight_words *words)
{
    (void)view;
    const struct sight_cpu_starvation *facts = finding->facts;
    sight_buffer_printf(&words->message, "Threads waited for a CPU %s of their busy time: %s",
                        sight_share(finding->saving_ns, facts->busy_ns).text,
                        sight_amount_ns((double)finding->saving_ns).text);
    if (facts->shortage == SIGHT_SHORT_OF_QUOTA) {
        sight_add_evidence(words, "The cgroup's quota is %.2g CPUs, and they wanted %.1f", facts->quota,
                           facts->wanted_cpus);
        sight_buffer_printf(&words->suggestion,
                            "raise the CPU limit to %.0f, or run fewer processes under it",
                            ceil(facts->wanted_cpus));
    } else if (facts->shortage == SIGHT_SHORT_OF_CPUS) {
        sight_add_evidence(words, "%s wanted %.1f CPUs, and may run on %u",
                           sight_phrase_count(facts->processes, "process", "processes").text,
                           facts->wanted_cpus, facts->cpus);
        sight_buffer_printf(&words->suggestion, "run %u of them at a time, or add CPUs", facts->cpus);
    } else {
        sight_add_evidence(words,
                           "They wanted %.1f CPUs and got %.1f: programs outside this recording had the rest",
                           facts->wanted_cpus, facts->used_cpus);
        sight_buffer_text(&words->suggestion, "move the other programs off this machine, or add CPUs");
    }
}

void sight_word_jit(const struct sight_view *view, const struct sight_finding *finding,
                    struct sight_words *words)
{
    (void)view;
    const struct sight_jit *facts = finding->facts;
    sight_buffer_printf(&words->message, "YJIT %s, and the interpreter takes %s of the CPU time",
                        facts->full_bytes ? "has stopped compiling" : "is off",
                        sight_share(facts->interpreted_ns, facts->cpu_ns).text);
    if (facts->full_bytes) {
        sight_add_evidence(words, "Its memory stays at %s",
                           sight_amount_bytes((double)facts->full_bytes).text);
        sight_buffer_printf(&words->suggestion,
                            "if that is its limit, raise it with --yjit-exec-mem-size=%" PRIu64,
                            SIGHT_MAX(facts->full_bytes >> 19, 64));
    } else {
        sight_add_evidence(words, "%s of %s; the rest is C code, GC and loading",
                           sight_amount_ns((double)facts->interpreted_ns).text,
                           sight_amount_ns((double)facts->cpu_ns).text);
        sight_buffer_text(&words->suggestion,
                          "set RUBY_YJIT_ENABLE=1, or call RubyVM::YJIT.enable after the boot");
    }
}
