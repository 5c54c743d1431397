#include "features/memory/windows.h"

#include "base/clock.h"
#include "capture/job.h"
#include "features/memory/cost.h"
#include "features/memory/wakes.h"

// At full effort.
enum {
    SAMPLES_PER_SECOND = 2000,
    // A program whose windows are all alike needs few; one that works in phases needs many.
    FEWEST_WINDOWS_PER_SECOND = 80,
    MOST_WINDOWS_PER_SECOND = 420,
    WATCHED_PER_SECOND = 150000, // allocations that windows may cover: about 1% of a core
    STRETCH_MIN = 3600,          // for a shorter one, polling costs more than it saves
    PARTS_MAX = 48,
    WINDOW_MIN = 128,
    OPENING = 64000, // allocations that are all watched, for the sake of short sessions
    WARY_PER_BLIND = 4,
    BULK_MIN = 4096,
    ALLOCATIONS_PER_POLL = 900, // hooking so many costs as much as a wake of the collector
};

static const double rate_memory_ns = 500 * SIGHT_MS, peak_memory_ns = 500 * SIGHT_MS;
static const double plan_age_max_ns = 200 * SIGHT_MS;
static const uint64_t wake_delay_ns = 80 * SIGHT_US, shortest_sleep_ns = 200 * SIGHT_US;

struct sight_windows sight_windows;
static struct sight_hook *hook; // NULL while stopped
static void (*tell_missed)(uint64_t allocations);
static uint64_t fixed_stride;
static uint64_t random_state;
static _Atomic double effort, density;

static struct {
    struct sight_window next;
    uint64_t end;   // of the stretch that `next` is from
    double variety; // the recent mean of `change`
    uint64_t opening_end;
    uint64_t owed; // allocations whose windows were missed
    uint64_t made_ns;
    uint64_t polls; // for the current window
    // After allocations have gone by unseen, the hook is for a while set this many earlier.
    uint64_t margin, wary_until_ns;
    uint64_t bulk_call_ns, bulk_wary_ns;
} plan;

static struct {
    uint64_t seen_ns, seen_allocations;
    double allocations, ns; // both fade
    double peak;            // allocations a nanosecond
    double caution;         // a factor on `peak`, which rises with each window that it has missed
} speed;

// Between the job and the collector. Times are 0 for none.
static _Atomic uint64_t due_ns, asked_ns, collector_wakes_ns;
static _Atomic bool hooked;

static void observe(uint64_t now_ns)
{
    if (now_ns > plan.wary_until_ns)
        plan.margin = 0;
    double ns = (double)(now_ns - speed.seen_ns);
    double allocations = (double)SIGHT_EXCESS(sight_windows.allocations, speed.seen_allocations);
    // A shorter view would take the lull between two steps of the GC for the program's speed.
    if (ns < 500 * SIGHT_US && allocations < speed.allocations / 4)
        return;
    double kept = rate_memory_ns / (rate_memory_ns + ns);
    speed.allocations = speed.allocations * kept + allocations;
    speed.ns = speed.ns * kept + ns;
    double faded_peak = speed.peak * peak_memory_ns / (peak_memory_ns + ns * effort);
    speed.peak = SIGHT_MAX(faded_peak, allocations / (ns + 1));
    speed.seen_ns = now_ns;
    speed.seen_allocations = sight_windows.allocations;
}

static struct sight_window draw_window(uint64_t now_ns)
{
    // With less effort, a second's windows and samples are spread over the allocations of several.
    uint64_t rate = (uint64_t)(speed.allocations / speed.ns * SIGHT_SECOND / effort);
    double windows = FEWEST_WINDOWS_PER_SECOND + (MOST_WINDOWS_PER_SECOND - FEWEST_WINDOWS_PER_SECOND) *
                                                     SIGHT_MIN(plan.variety * 16, 1.0) * effort;
    uint64_t stretch = rate / (uint64_t)windows;
    uint64_t parts = SIGHT_MIN(rate / WATCHED_PER_SECOND, (uint64_t)(PARTS_MAX / effort));
    if (stretch < STRETCH_MIN || plan.end < plan.opening_end)
        parts = 1;
    uint64_t length = SIGHT_MAX(stretch / parts, (uint64_t)WINDOW_MIN);
    uint64_t start = plan.end + sight_random_below(&random_state, parts) * length;
    plan.end += parts * length;
    plan.made_ns = now_ns;
    // A server that is often idle has too low a rate for windows, and its hook stays set.
    uint64_t thinning = SIGHT_MAX((uint64_t)(1 / density) / parts, (uint64_t)1);
    uint64_t stride = (uint64_t)((double)rate / density) / SAMPLES_PER_SECOND / parts / thinning + 1;
    return (struct sight_window){ start, start + length, parts, stride, thinning, density < 1, 0 };
}

// What the planned windows were to repay is owed again.
static void take_back_repayments(void)
{
    struct sight_window *windows[] = { &sight_windows.current, &plan.next };
    for (size_t i = 0; i < SIGHT_COUNT(windows); i++) {
        plan.owed += windows[i]->repays *
                     SIGHT_EXCESS(windows[i]->end, SIGHT_MAX(windows[i]->start, sight_windows.allocations));
        windows[i]->weight -= windows[i]->repays;
        windows[i]->repays = 0;
    }
}

// Dropping a plan halfway biases nothing, since each allocation so far has had its chance.
static void plan_afresh(uint64_t now_ns)
{
    take_back_repayments();
    plan.end = sight_windows.allocations;
    sight_windows.current = draw_window(now_ns);
    plan.next = draw_window(now_ns);
    plan.polls = 0;
}

static void take_next_window(uint64_t now_ns)
{
    sight_windows.current = plan.next;
    plan.next = draw_window(now_ns);
    plan.polls = 0;
}

// Spreads what is owed over many windows: each stands for a quarter more, on average.
static void repay(struct sight_window *window)
{
    uint64_t length = window->end - window->start;
    uint64_t extra =
        SIGHT_MIN((window->weight + sight_random_below(&random_state, 4)) / 4, plan.owed / length);
    window->weight += window->repays = extra;
    plan.owed -= extra * length;
}

// How long the collector may sleep and still have the hook set before allocation number `start`.
static uint64_t time_to_spare_ns(uint64_t start)
{
    uint64_t ahead = SIGHT_EXCESS(start, sight_windows.allocations + plan.margin);
    double ns = (double)ahead / (speed.peak * speed.caution + 1e-6);
    return SIGHT_EXCESS((uint64_t)ns, wake_delay_ns);
}

// A program that slows down short of its window would be polled without end, so the hook is also set once the
// polls have cost as much as it would.
static bool is_window_near(void)
{
    uint64_t start = sight_windows.current.start;
    return time_to_spare_ns(start) < shortest_sleep_ns ||
           start - sight_windows.allocations < plan.polls * ALLOCATIONS_PER_POLL;
}

// Gives up the windows that have begun, and returns how many allocations they stood for.
static uint64_t skip_windows(uint64_t now_ns)
{
    uint64_t skipped = 0;
    for (struct sight_window *window = &sight_windows.current; window->start < sight_windows.allocations;) {
        skipped += (window->end - window->start) * window->weight;
        take_next_window(now_ns);
    }
    return skipped;
}

static void be_wary(uint64_t overshoot, uint64_t until_ns)
{
    plan.margin += 2 * overshoot;
    plan.wary_until_ns = SIGHT_MAX(plan.wary_until_ns, until_ns);
}

// The window has begun without the hook. Taking it here instead would favour slow code, where the program
// spends its time, so unless it is only just missed, later windows stand in for it.
static void catch_up(uint64_t now_ns, uint64_t asked_at_ns)
{
    struct sight_window *window = &sight_windows.current;
    uint64_t overshoot = sight_windows.allocations - window->start;
    if (overshoot < window->end - window->start && window->end + overshoot <= plan.next.start) {
        window->start += overshoot;
        window->end += overshoot;
        return;
    }
    bool asked_in_time = asked_at_ns && asked_at_ns < due_ns + 4 * wake_delay_ns;
    bool answered_late = asked_in_time && now_ns > asked_at_ns + 3 * wake_delay_ns;
    double before_asking = speed.peak * speed.caution * (double)SIGHT_EXCESS(asked_at_ns, speed.seen_ns);
    // No safepoint came for long, and more was allocated than could have been before the collector asked.
    bool in_bulk_call = answered_late && (double)(sight_windows.allocations - speed.seen_allocations) >
                                             before_asking + BULK_MIN / effort;
    bool far = plan.next.start < sight_windows.allocations;
    uint64_t skipped = skip_windows(now_ns);
    uint64_t a_while_ns = (uint64_t)(SIGHT_SECOND / effort / 4);
    if (in_bulk_call) {
        tell_missed(skipped);
        bool again = now_ns < plan.bulk_call_ns + 2 * plan.bulk_wary_ns;
        plan.bulk_call_ns = now_ns;
        plan.bulk_wary_ns = again ? SIGHT_MIN(plan.bulk_wary_ns * 4, 60 * SIGHT_SECOND) : a_while_ns;
        be_wary(overshoot, now_ns + plan.bulk_wary_ns);
        return;
    }
    plan.owed += skipped;
    if (asked_in_time)
        speed.caution = SIGHT_MIN(speed.caution * 1.15, 4.0);
    if (answered_late)
        be_wary(overshoot, now_ns + a_while_ns);
    else if (far) // an overloaded machine makes the collector late again and again
        be_wary(overshoot, now_ns + SIGHT_MIN(WARY_PER_BLIND * (now_ns - speed.seen_ns), SIGHT_SECOND));
}

static bool is_plan_old(uint64_t now_ns)
{
    return (double)SIGHT_EXCESS(now_ns, plan.made_ns) * effort > plan_age_max_ns;
}

static void adjust_hook(void *unused)
{
    (void)unused;
    if (!hook || fixed_stride || !sight_shared.running)
        return;
    uint64_t now_ns = sight_now_ns();
    uint64_t counted = sight_windows.allocations;
    sight_windows.allocations = sight_ruby_allocations();
    if (sight_windows.allocations > SIGHT_MAX(counted, sight_windows.current.start))
        catch_up(now_ns, asked_ns);
    else if (is_plan_old(now_ns))
        plan_afresh(now_ns);
    observe(now_ns);
    sight_hook_set(hook, is_window_near() || sight_hooks_must_stay());
    plan.polls++;

    hooked = hook->on;
    uint64_t due = now_ns + time_to_spare_ns(hook->on ? plan.next.start : sight_windows.current.start);
    due_ns = due;
    asked_ns = 0;
    sight_shared.wake_at_resume = false;
    if (!hook->on && collector_wakes_ns > due + wake_delay_ns / 2)
        sight_wake_collector();
    sight_cost_of_step(now_ns, 1);
}

static struct sight_job job = { .run = adjust_hook };

void sight_windows_advance(double change)
{
    plan.variety += (change - plan.variety) / 64;
    uint64_t now_ns = sight_now_ns();
    observe(now_ns);
    speed.caution = SIGHT_MAX(speed.caution * 0.999, 1.0);
    take_next_window(now_ns);
    repay(&plan.next);
    if (!is_window_near())
        sight_job_trigger(&job);
}

void sight_windows_check_age(uint64_t now_ns)
{
    if (!fixed_stride && is_plan_old(now_ns))
        sight_job_trigger(&job);
}

void sight_windows_set_effort(double new_effort, double new_density)
{
    density = new_density;
    effort = new_effort;
}

bool sight_windows_start(struct sight_hook *new_hook, uint64_t every, void (*missed)(uint64_t allocations))
{
    static double started_effort;
    bool wants_more = effort == 1 && started_effort < 1;
    started_effort = effort;
    if (hook && every == fixed_stride && !wants_more)
        return true;
    if (!sight_job_prepare(&job))
        return false;
    sight_hook_set(new_hook, true);
    hook = new_hook;
    tell_missed = missed;
    fixed_stride = every;
    hooked = true;
    due_ns = asked_ns = 0;
    collector_wakes_ns = UINT64_MAX;

    uint64_t now_ns = random_state = sight_now_ns();
    sight_windows.allocations = sight_ruby_allocations();
    sight_windows.current.repays = 0;
    // As if after a pause, so that a short session is sampled densely.
    speed = (__typeof__(speed)){ now_ns, sight_windows.allocations, .ns = 50 * SIGHT_MS, .caution = 1.1 };
    plan = (__typeof__(plan)){ .opening_end = sight_windows.allocations + (effort == 1 ? OPENING : 0) };
    plan_afresh(now_ns);
    if (every)
        sight_windows.current =
            (struct sight_window){ .end = UINT64_MAX, .weight = 1, .stride = every, .thinning = 1 };
    return true;
}

void sight_windows_stop(void)
{
    if (hook)
        sight_hook_set(hook, false);
    hook = NULL;
    due_ns = 0;
    sight_shared.wake_at_resume = false;
}

void sight_windows_review(void)
{
    // On Ruby 3, collecting a Ractor that ended before we began switches all hooks off. Any change undoes it.
    if (hook && hook->on && !sight_hooks_must_stay()) {
        sight_hook_set(hook, false);
        sight_hook_set(hook, true);
    }
    adjust_hook(NULL);
}

uint64_t sight_windows_take_owed(void)
{
    if (!hook || fixed_stride)
        return 0;
    if (!hook->on) {
        sight_windows.allocations = sight_ruby_allocations();
        plan.owed += skip_windows(sight_now_ns());
    }
    take_back_repayments();
    uint64_t owed = plan.owed;
    plan.owed = 0;
    return owed;
}

// Returns when to ask again without an answer: the thread that was asked may be asleep, and another about to
// run. GVL hooks tell of that, but just before Ruby directs jobs to the new thread, so one retry follows.
static uint64_t ask_job(void)
{
    uint64_t now_ns = sight_now_ns();
    uint64_t since_ns = 0;
    bool first = atomic_compare_exchange_strong(&asked_ns, &since_ns, now_ns);
    bool all_asleep = SIGHT_HAS_GVL_HOOKS && atomic_exchange(&sight_shared.wake_at_resume, true) && !first;
    sight_job_trigger(&job);
    // A running program answers within microseconds, and waiting for that saves a wake.
    while (first && asked_ns && sight_now_ns() < now_ns + 8 * SIGHT_US)
        continue;
    uint64_t waited_ns = first || SIGHT_HAS_GVL_HOOKS ? 0 : now_ns - since_ns;
    return all_asleep ? UINT64_MAX : now_ns + SIGHT_MIN(2 * SIGHT_MS + waited_ns / 64, 50 * SIGHT_MS);
}

uint64_t sight_windows_poll(uint64_t now_ns)
{
    static _Thread_local bool prompt;
    if (due_ns && !prompt) {
        sight_ask_for_prompt_wakes();
        prompt = true;
    }
    collector_wakes_ns = 0;
    // Not at every wake: on a shared core the job and the collector would wake each other in turn.
    bool asks = due_ns && !hooked && due_ns < sight_now_ns() + wake_delay_ns;
    uint64_t retry_ns = asks ? ask_job() : 0;
    uint64_t due;
    uint64_t wake_ns;
    do {
        due = due_ns;
        if (!due || (hooked && due <= now_ns))
            wake_ns = UINT64_MAX;
        else if (asks && asked_ns)
            wake_ns = retry_ns;
        else
            wake_ns = SIGHT_MAX(due, now_ns + 1);
        collector_wakes_ns = wake_ns;
    } while (due != due_ns);
    return wake_ns == UINT64_MAX ? 0 : wake_ns - now_ns;
}
