#include "capture/job.h"

#include "capture/probe.h"

#if SIGHT_HAS_THREAD_SCHEDULER

bool sight_job_prepare(struct sight_job *job)
{
    if (!job->prepared)
        job->handle = rb_postponed_job_preregister(0, job->run, NULL);
    return job->prepared = job->handle != POSTPONED_JOB_HANDLE_INVALID;
}

void sight_job_trigger(struct sight_job *job)
{
    if (job->prepared)
        rb_postponed_job_trigger(job->handle);
}

#else

// Before 3.3, Ruby may run a slot of its queue while another thread fills it (bug 19991), and so call the
// slot's last function with the new data, or no function at all. Both are made harmless here: the first slots
// are filled beforehand, and our data is that of Ruby's only job, the one that runs finalizers.
enum {
    SLOTS_TO_FILL = 8
};
static void *finalizers_data;

static void do_nothing(void *unused)
{
    (void)unused;
}

bool sight_job_prepare(struct sight_job *job)
{
    static bool filled;
    struct sight_vm *vm = sight_probe_vm(NULL);
    finalizers_data = vm ? (void *)(uintptr_t)sight_vm_objspace(vm) : NULL;
    for (int i = 0; !filled && i < SLOTS_TO_FILL; i++)
        rb_postponed_job_register(0, do_nothing, finalizers_data);
    filled = true;
    return job->prepared = true;
}

void sight_job_trigger(struct sight_job *job)
{
    if (job->prepared)
        rb_postponed_job_register_one(0, job->run, finalizers_data);
}

#endif
