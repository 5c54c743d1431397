#include "history/history.h"

#include <string.h>
#include <sys/stat.h>

#include "history/digest.h"
#include "history/inputs.h"
#include "history/spread.h"
#include "import/load.h"
#include "profile/step.h"

enum {
    MOST_RECORDED = 1 << 20, // events; about 100 MB
    MOST_RECORDED_WITH_SPELLS = 16 << 20,
    MOST_SUMS = 400000,
    SURELY_SUMMED_BYTES = 128 << 20, // of input: no use in waiting for it to outgrow the memory
    MOST_TRIES = 20,
};

static const double STRATA_SHARE = 0.3;

struct load {
    const struct sight_selection *selection;
    struct sight_inputs inputs;
    struct sight_loading loading;
    struct sight_digest digest;
    bool planned; // the window was known before anything was read
    struct sight_span covered, asked, window;
    struct sight_grain rolled; // the coarsest of the roll-ups that were read
};

static bool overlap(struct sight_span a, struct sight_span b)
{
    return a.from_ns < b.to_ns && b.from_ns <= a.to_ns;
}

static bool resolve(struct load *load, struct sight_error *err)
{
    struct sight_window window;
    if (!sight_window_resolve(&window, &load->selection->times, load->covered, err))
        return false;
    load->asked = window.span;
    if (load->selection->part != SIGHT_PART_WHOLE)
        *(load->selection->part == SIGHT_PART_BEFORE_AT ? &load->asked.to_ns : &load->asked.from_ns) =
            window.at_ns;
    load->window = load->asked;
    return true;
}

// A sum cannot be cut, so an edge in `summed` moves out to the edge of its step. That of --at moves in, so
// that neither side has the step with the change.
static void fit_to_steps(struct load *load, struct sight_span summed, unsigned step)
{
    enum sight_part part = load->selection->part;
    uint64_t *edges[] = { &load->window.from_ns, &load->window.to_ns };
    for (size_t i = 0; step && i < SIGHT_COUNT(edges); i++) {
        uint64_t start_ns = sight_step_start_ns(step, *edges[i]);
        bool later = i ? part != SIGHT_PART_BEFORE_AT : part == SIGHT_PART_AFTER_AT;
        if (*edges[i] != UINT64_MAX && start_ns != *edges[i] && start_ns <= summed.to_ns &&
            start_ns + sight_step_ns(step) > summed.from_ns)
            *edges[i] = later ? start_ns + sight_step_ns(step) : start_ns;
    }
}

static bool is_outside(const struct load *load)
{
    return load->asked.from_ns >= load->covered.to_ns || load->asked.to_ns <= load->covered.from_ns;
}

static bool plan(struct load *load, struct sight_error *err)
{
    const struct sight_times_asked *times = &load->selection->times;
    load->asked = load->window = SIGHT_ALL_TIME;
    load->planned =
        (times->from || times->to || times->at) && sight_inputs_cover(&load->inputs, &load->covered);
    if (!load->planned)
        return true;
    if (!resolve(load, err))
        return false;
    // A window that moves out may come to touch another roll-up.
    for (struct sight_span last = { 0 }; memcmp(&last, &load->window, sizeof last) != 0;) {
        last = load->window;
        SIGHT_EACH (input, &load->inputs.files) {
            if (overlap(input->survey.span, load->window) && !is_outside(load)) {
                sight_inputs_survey(&load->inputs, input);
                fit_to_steps(load, input->survey.span, input->survey.grain.step);
            }
        }
    }
    return true;
}

// A file that was named alone is read whatever the window, so that its own errors and notes are seen.
static bool is_needed(const struct load *load, const struct sight_input *input)
{
    return !load->planned || input->unreadable || (load->inputs.files.count == 1 && !input->listed) ||
           overlap(input->survey.span, load->window);
}

// Of periods that a roll-up in the input stands for, none may be read before that is known.
static void look_ahead(struct load *load)
{
    double bytes = 0;
    SIGHT_EACH (input, &load->inputs.files) {
        struct sight_survey survey;
        if (!is_needed(load, input) || strcmp(input->path, "-") == 0 ||
            !sight_survey_file(&survey, input->path, true, &load->loading.profile->rolled_streams))
            continue;
        load->rolled.step = SIGHT_MAX(load->rolled.step, survey.grain.step);
        load->rolled.exactness = SIGHT_MAX(load->rolled.exactness, survey.grain.exactness);
        struct sight_span span = input->survey.span;
        if (span.from_ns >= load->window.from_ns && span.to_ns <= load->window.to_ns)
            bytes += (double)survey.bytes;
    }
    load->digest.most_recorded =
        bytes > SURELY_SUMMED_BYTES && !load->selection->for_timeline ? SIGHT_DIGEST_BATCH : MOST_RECORDED;
}

static bool digest_more(void *context, struct sight_reader *reader)
{
    struct load *load = context;
    const struct sight_profile *profile = load->digest.profile;
    if (load->selection->for_timeline && load->digest.most_recorded == MOST_RECORDED &&
        profile->events.count > MOST_RECORDED) {
        load->digest.most_recorded++;
        SIGHT_EACH (event, &profile->events) {
            if (event->kind == SIGHT_EVENT_SPELL)
                load->digest.most_recorded = MOST_RECORDED_WITH_SPELLS;
        }
    }
    return sight_digest_more(&load->digest, reader);
}

// A directory may have a period that has only just begun, or that a full disk cut short.
static bool read_listed(struct load *load, const struct sight_input *input, struct sight_error *err)
{
    struct sight_error why;
    uint64_t damaged_bytes = load->loading.profile->damaged_bytes;
    if (sight_loading_add(&load->loading, input->path, &why))
        return true;
    struct stat status;
    struct sight_survey survey;
    load->inputs.vanished |= why.code == SIGHT_NOT_FOUND && lstat(input->path, &status) != 0;
    if (why.code == SIGHT_INVALID && sight_survey_file(&survey, input->path, false, NULL) &&
        !survey.readable) {
        load->loading.profile->damaged_bytes = damaged_bytes + survey.bytes;
        return true;
    }
    if (err)
        *err = why;
    return false;
}

static bool read_files(struct load *load, struct sight_error *err)
{
    SIGHT_EACH (input, &load->inputs.files) {
        if (is_needed(load, input) && !(input->listed ? read_listed(load, input, err)
                                                      : sight_loading_add(&load->loading, input->path, err)))
            return false;
    }
    return sight_digest_finish(&load->digest) || sight_fail_memory(err);
}

static bool settle_window(struct load *load, struct sight_error *err)
{
    struct sight_profile *profile = load->loading.profile;
    if (load->planned) {
        profile->input_from_ns = load->covered.from_ns;
        profile->input_to_ns = load->covered.to_ns;
        profile->start_epoch_ns = profile->processes.last ? profile->start_epoch_ns : load->covered.from_ns;
        return true;
    }
    load->covered = (struct sight_span){ profile->input_from_ns, profile->input_to_ns };
    if (!resolve(load, err))
        return false;
    SIGHT_EACH (event, &profile->events) {
        uint64_t epoch_ns = profile->start_epoch_ns + event->time_ns;
        if (event->step && !is_outside(load))
            fit_to_steps(load, (struct sight_span){ epoch_ns, epoch_ns }, event->step);
    }
    return true;
}

static void add_notes(const struct load *load, unsigned step, bool drawn)
{
    static const char *const estimates[SIGHT_EXACTNESSES] = {
        [SIGHT_EXACT_STACKS] = "who caused a wait",
        [SIGHT_EXACT_THREADS] = "stacks",
        [SIGHT_EXACT_THREAD_TIME] = "stacks, and a thread's or process's share of requests and statements",
        [SIGHT_EXACT_POOLS] =
            "stacks, the threads of a pool, and a process's share of requests and statements",
        [SIGHT_EXACT_ENDPOINTS] = "stacks, threads, and labels other than the endpoint",
        [SIGHT_EXACT_ENDPOINT_TOTALS] = "all details but the endpoint and the state",
        [SIGHT_EXACT_TOTALS] = "all details but the state",
    };
    struct sight_profile *profile = load->loading.profile;
    enum sight_exactness exactness = SIGHT_MAX(load->rolled.exactness, load->digest.grain.exactness);
    struct sight_buffer note = { 0 };
    sight_buffer_printf(&note,
                        "%s summed by steps of up to %s, with no order within a step. Totals are exact",
                        load->rolled.step ? "Old periods are" : "This much input is", sight_step_name(step));
    sight_buffer_printf(&note, "%s%s%s.", drawn ? "; " : "", drawn ? estimates[exactness] : "",
                        drawn ? " are estimates" : "");
    if (load->digest.grain.step > load->rolled.step || load->digest.dropped_spells)
        sight_buffer_text(&note, " A shorter window, with --from and --to, has more detail.");
    if (load->window.from_ns != load->asked.from_ns || load->window.to_ns != load->asked.to_ns)
        sight_buffer_text(&note, " The window was moved to the edges of steps.");
    sight_profile_add_note(profile, sight_buffer_string(&note));
    sight_buffer_deinit(&note);
}

static bool finish_sums(const struct load *load)
{
    struct sight_profile *profile = load->loading.profile;
    unsigned step = 0;
    bool drawn = false;
    SIGHT_EACH (event, &profile->events) {
        step = SIGHT_MAX(step, event->step);
        drawn |= event->drawn;
    }
    if (step)
        add_notes(load, step, drawn);
    return !step || sight_sums_spread(profile, load->window);
}

static void set_window(const struct load *load, struct sight_view_options *options)
{
    uint64_t start_ns = load->loading.profile->start_epoch_ns;
    options->from_ns = SIGHT_EXCESS(load->window.from_ns, start_ns);
    options->to_ns = load->window.to_ns == UINT64_MAX ? 0 : SIGHT_EXCESS(load->window.to_ns, start_ns);
    // A `to_ns` of 0 would mean the end.
    if (load->window.to_ns <= SIGHT_MAX(start_ns, load->window.from_ns))
        options->from_ns = options->to_ns = UINT64_MAX;
}

static bool load_once(struct load *load, struct sight_profile *profile, struct sight_view_options *options,
                      struct sight_error *err)
{
    const struct sight_selection *selection = load->selection;
    if (!sight_loading_begin(&load->loading, profile, err) ||
        !sight_inputs_init(&load->inputs, selection->operands, selection->count, err) || !plan(load, err) ||
        load->inputs.vanished)
        return false;
    load->digest = (struct sight_digest){ profile,
                                          load->window,
                                          { options->labels, options->label_count },
                                          .most_sums = MOST_SUMS,
                                          .strata_share = STRATA_SHARE };
    load->loading.digest = digest_more;
    load->loading.context = load;
    look_ahead(load);
    if (!read_files(load, err) || !sight_loading_finish(&load->loading, err) || !settle_window(load, err))
        return false;
    set_window(load, options);
    return finish_sums(load) || sight_fail_memory(err);
}

bool sight_history_load(struct sight_profile *profile, const struct sight_selection *selection,
                        struct sight_view_options *options, struct sight_error *err)
{
    for (size_t tries = 1;; tries++) {
        struct load load = { .selection = selection };
        bool loaded = load_once(&load, profile, options, err);
        bool overtaken = !loaded && load.inputs.vanished;
        sight_inputs_deinit(&load.inputs);
        sight_loading_deinit(&load.loading);
        if (!overtaken)
            return loaded;
        if (tries == MOST_TRIES)
            return sight_fail(err, SIGHT_NOT_FOUND,
                              "recordings are removed from the directory faster than they can be read") ||
                   sight_advise(err, "Report on a shorter window, or on a copy of the directory.");
        sight_profile_deinit(profile);
    }
}
