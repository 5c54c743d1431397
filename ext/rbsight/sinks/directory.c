#include "sinks/sinks.h"

#include <unistd.h>

#include "record/rotation.h"

struct directory_outlet {
    struct sight_outlet outlet;
    struct sight_directory_plan *plan;
    struct sight_rotation rotation;
    SIGHT_ARRAY(char *) places; // the path of the latest file in each, or NULL
};

static void free_plan(struct sight_directory_plan *plan)
{
    free(plan->directory);
    free(plan->service);
    free(plan->resource);
    free(plan);
}

struct sight_directory_plan *sight_directory_plan_create(const char *directory, const char *service,
                                                         const char *resource)
{
    struct sight_directory_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return NULL;
    *plan = (struct sight_directory_plan){ 1,
                                           (strdup)(directory),
                                           (strdup)(service),
                                           (strdup)(resource),
                                           .own_pid = getpid(),
                                           .forked_from_pid = -1 };
    if (plan->directory && plan->service && plan->resource)
        return plan;
    free_plan(plan);
    return NULL;
}

void sight_directory_plan_release(struct sight_directory_plan *plan)
{
    if (!plan || --plan->users)
        return;
    if (plan->uploader)
        sight_uploader_finish(plan->uploader);
    free_plan(plan);
}

static void note_own_pid(struct sight_directory_plan *plan)
{
    if (plan->own_pid != getpid())
        plan->forked_from_pid = atomic_exchange(&plan->own_pid, getpid());
}

static void follow_fork(struct sight_outlet *base)
{
    note_own_pid(((struct directory_outlet *)base)->plan);
}

// A server's workers leave uploads to their parent, and so never wait for a backend at exit. So do a worker's
// own forks, for whose exit a request may be waiting.
static bool pushes_here(struct sight_directory_plan *plan)
{
    note_own_pid(plan);
    return plan->uploader && getppid() != plan->forked_from_pid;
}

static void end_period(struct directory_outlet *outlet)
{
    struct sight_directory_plan *plan = outlet->plan;
    size_t unsent = sight_rotation_end_period(&outlet->rotation);
    if (plan->uploader)
        sight_uploader_count_trimmed(plan->uploader, unsent);
    if (pushes_here(plan))
        sight_uploader_wake(plan->uploader);
}

static bool open_outlet(struct sight_outlet *base, bool forked, struct sight_error *err)
{
    struct directory_outlet *outlet = (struct directory_outlet *)base;
    if (forked) {
        sight_rotation_forked(&outlet->rotation);
        // Not freed, since the parent may have been changing it.
        memset(&outlet->places, 0, sizeof outlet->places);
        if (pushes_here(outlet->plan))
            sight_uploader_start(outlet->plan->uploader);
        return true;
    }
    if (!sight_rotation_check(&outlet->rotation, err))
        return false;
    // Earlier processes may all have been killed before the end of a period.
    end_period(outlet);
    return true;
}

static void take_place(struct directory_outlet *outlet, const struct sight_parcel *parcel)
{
    while (outlet->places.count < parcel->place) {
        if (!SIGHT_PUSH(&outlet->places, NULL))
            return;
    }
    char **path = &outlet->places.items[parcel->place - 1];
    if (*path && parcel->displaces)
        unlink(*path);
    free(*path);
    *path = (strdup)(outlet->rotation.file.path);
}

static bool write_parcel(struct sight_outlet *base, struct sight_parcel *parcel, struct sight_error *err)
{
    struct directory_outlet *outlet = (struct directory_outlet *)base;
    const char *tag = *parcel->tag ? parcel->tag : NULL;
    bool written = sight_rotation_write(&outlet->rotation, tag, &parcel->chunks, err);
    if (written && parcel->place)
        take_place(outlet, parcel);
    if (parcel->last)
        end_period(outlet);
    return written;
}

static void close_outlet(struct sight_outlet *base, struct sight_buffer *contents)
{
    (void)contents;
    struct directory_outlet *outlet = (struct directory_outlet *)base;
    if (outlet->rotation.period != SIGHT_PERIOD_EMPTY)
        end_period(outlet);
    sight_directory_plan_release(outlet->plan);
    SIGHT_EACH (path, &outlet->places)
        free(*path);
    SIGHT_FREE(&outlet->places);
    free(outlet);
}

struct sight_outlet *sight_directory_outlet_create(struct sight_directory_plan *plan, const char *consequence)
{
    struct directory_outlet *outlet = malloc(sizeof *outlet);
    if (!outlet)
        return NULL;
    plan->users++;
    *outlet = (struct directory_outlet){
        .outlet = { consequence, open_outlet, write_parcel, close_outlet, follow_fork },
        .plan = plan,
        .rotation = { .directory = plan->directory, .max_bytes = plan->max_bytes }
    };
    return &outlet->outlet;
}
