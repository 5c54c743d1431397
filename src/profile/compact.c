#include "profile/compact.h"

static void copy_process(struct sight_copy *copy, void *row)
{
    struct sight_process *process = row;
    process->rival_host = sight_copy_string(copy, (sight_id)process->rival_host);
    process->properties = sight_copy_labels(copy, process->properties);
}

static void copy_thread(struct sight_copy *copy, void *row)
{
    struct sight_thread *thread = row;
    thread->name = sight_copy_string(copy, thread->name);
    thread->ractor_name = sight_copy_string(copy, thread->ractor_name);
    thread->origin = sight_copy_function(copy, thread->origin);
}

// Of a loss or a note, which begins with its text.
static void copy_text(struct sight_copy *copy, void *row)
{
    *(sight_id *)row = sight_copy_string(copy, *(sight_id *)row);
}

static void copy_pulse(struct sight_copy *copy, void *row)
{
    struct sight_pulse *pulse = row;
    pulse->endpoint = sight_copy_string(copy, pulse->endpoint);
}

// Keys hold ids too, so the rows are hashed anew. They keep their own ids.
static void copy_table(struct sight_copy *copy, struct sight_table *table,
                       void (*copy_row)(struct sight_copy *, void *))
{
    for (sight_id id = 1; id <= table->last; id++)
        copy_row(copy, sight_table_row(table, id));
    sight_table_rehash(table);
}

bool sight_profile_compact(struct sight_profile *profile, struct sight_reader *reader)
{
    struct sight_catalog kept;
    struct sight_copy copy = { 0 };
    if (!sight_catalog_init(&kept) || !sight_copy_init(&copy, &profile->catalog, &kept)) {
        sight_copy_deinit(&copy);
        sight_catalog_deinit(&kept);
        return false;
    }
    SIGHT_EACH (event, &profile->events) {
        event->stack = sight_copy_stack(&copy, event->stack);
        event->cause_stack = sight_copy_stack(&copy, event->cause_stack);
        event->labels = sight_copy_labels(&copy, event->labels);
        event->attributes = sight_copy_labels(&copy, event->attributes);
        event->name = sight_copy_string(&copy, event->name);
    }
    copy_table(&copy, &profile->processes, copy_process);
    copy_table(&copy, &profile->threads, copy_thread);
    copy_table(&copy, &profile->losses, copy_text);
    copy_table(&copy, &profile->notes, copy_text);
    copy_table(&copy, &profile->pulses, copy_pulse);
    if (reader)
        sight_reader_copy_ids(reader, &copy);
    sight_copy_deinit(&copy);
    sight_catalog_deinit(&profile->catalog);
    profile->catalog = kept;
    return !sight_catalog_failed(&kept);
}
