// The polling engine: one timer, and at each tick a look at every process.
#include "attach/engine.h"

#include "attach/poll/sampler.h"
#include "base/clock.h"

struct poller {
    struct sight_engine_options options;
    SIGHT_ARRAY(struct sight_poll_sampler *) samplers;
    uint64_t interval_ns, tick_ns;
};

static void *start(const struct sight_engine_options *options, struct sight_error *err)
{
    struct poller *poller = sight_allocate(sizeof *poller, err);
    if (!poller)
        return NULL;
    *poller = (struct poller){ .options = *options, .interval_ns = SIGHT_SECOND / options->rate_hz };
    return poller;
}

static bool add(void *engine, struct sight_stream *stream, struct sight_error *err)
{
    struct poller *poller = engine;
    if (!SIGHT_RESERVE(&poller->samplers, poller->samplers.count + 1))
        return sight_fail_memory(err);
    stream->engine_state = sight_poll_sampler_create(stream, &poller->options, err);
    if (!stream->engine_state)
        return false;
    if (!poller->samplers.count)
        poller->tick_ns = stream->process.started_ns + poller->interval_ns;
    poller->samplers.items[poller->samplers.count++] = stream->engine_state;
    return true;
}

// With native frames, a look may have to read a library's symbols, and no process is sampled meanwhile.
static bool tick(struct poller *poller, struct sight_poll_sampler *sampler, uint64_t late_ns,
                 struct sight_error *err)
{
    if (!poller->options.stacks.native)
        return sight_poll_sampler_tick(sampler, late_ns, err);
    uint64_t began_ns = sight_now_ns();
    bool ok = sight_poll_sampler_tick(sampler, late_ns, err);
    uint64_t took_ns = sight_now_ns() - began_ns;
    SIGHT_EACH (other, &poller->samplers)
        sight_poll_sampler_note_stall(*other, took_ns);
    return ok;
}

static bool sample(void *engine, uint64_t deadline_ns, struct sight_error *err)
{
    struct poller *poller = engine;
    bool ticks = poller->samplers.count && poller->tick_ns <= deadline_ns;
    struct timespec until = sight_timespec(ticks ? poller->tick_ns : deadline_ns);
    if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) != 0 || !ticks)
        return true;
    uint64_t late_ns = sight_now_ns() - poller->tick_ns;
    poller->tick_ns += (late_ns / poller->interval_ns + 1) * poller->interval_ns;
    SIGHT_EACH (sampler, &poller->samplers) {
        if (!tick(poller, *sampler, late_ns, err))
            return false;
    }
    return true;
}

static void flush(void *engine, struct sight_stream *stream)
{
    (void)engine;
    sight_poll_sampler_flush(stream->engine_state);
}

static void remove_stream(void *engine, struct sight_stream *stream)
{
    struct poller *poller = engine;
    SIGHT_EACH (sampler, &poller->samplers) {
        if (*sampler == stream->engine_state)
            *sampler = poller->samplers.items[--poller->samplers.count];
    }
    sight_poll_sampler_destroy(stream->engine_state);
}

static void stop(void *engine)
{
    struct poller *poller = engine;
    SIGHT_FREE(&poller->samplers);
    free(poller);
}

const struct sight_engine sight_engine_poll = {
    .name = "poll",
    .start = start,
    .add = add,
    .sample = sample,
    .flush = flush,
    .remove = remove_stream,
    .stop = stop,
};
