#include "account.h"

#include "sessions.h"

struct sight_account *sight_account_of(struct sight_tracked *thread)
{
    if (thread->account)
        return thread->account;
    struct sight_account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    account->info = (struct sight_thread_info){
        .serial = thread->serial,
        .started_ns = thread->started_ns,
        .name = account->name,
        .ractor_name = account->ractor_name,
    };
    account->spells_until_ns = account->polled_ns = account->inspected_ns = thread->started_ns;
    account->polled_phase = thread->phase == SIGHT_PHASE_HOLDING ? SIGHT_PHASE_HOLDING : SIGHT_PHASE_RELEASED;
    return thread->account = account;
}

void sight_account_close(struct sight_tracked *thread)
{
    if (thread->account)
        sight_path_deinit(&thread->account->path);
    free(thread->account);
    thread->account = NULL;
}

static void read_identity(struct sight_tracked *thread, struct sight_account *account)
{
    struct sight_vm *vm = sight_stacks_vm();
    struct sight_vm_thread seen;
    if (!vm || !thread->object || !sight_vm_read_thread(vm, thread->address, &seen))
        return;
    char name[sizeof account->name];
    sight_vm_thread_name(vm, &seen, name, sizeof name);
    if (strcmp(name, account->name) == 0 && seen.main == account->info.main &&
        seen.ractor_id == account->info.ractor)
        return;
    memcpy(account->name, name, sizeof name);
    account->info.main = seen.main;
    account->info.ractor = seen.ractor_id;
    if (seen.ractor_id)
        sight_vm_ractor_name(vm, seen.ractor, account->ractor_name, sizeof account->ractor_name);
    account->described = false;
}

// A thread that has ended without a sample can still be called after its block.
static void read_origin(struct sight_tracked *thread, struct sight_account *account)
{
    struct sight_vm *vm = sight_stacks_vm();
    struct sight_vm_thread seen;
    char path[1024];
    struct sight_function origin = { .kind = SIGHT_FRAME_RUBY };
    if (!vm || !thread->object || account->name[0] || account->path.stacks.capacity ||
        !sight_vm_read_thread(vm, thread->address, &seen) ||
        !sight_vm_thread_origin(vm, &seen, path, sizeof path, &origin.first_line))
        return;
    origin.name = sight_intern_string(&sight_stacks_catalog, "<block>");
    origin.file = sight_intern_string(&sight_stacks_catalog, path);
    account->info.origin = sight_intern_function(&sight_stacks_catalog, origin);
}

void sight_account_describe(struct sight_tracked *thread, bool thoroughly)
{
    // Names are mostly given at a thread's start or by the thread itself, so a sleeper's is seldom read.
    enum {
        YOUNG_CHECKS = 2,
        SLEEPER_CHECKS = 16
    };
    struct sight_account *account = sight_account_of(thread);
    if (!account)
        return;
    bool active = thread->phase != SIGHT_PHASE_RELEASED || thread->releases != account->releases_at_check;
    if (thoroughly || active || account->checks < YOUNG_CHECKS || account->checks % SLEEPER_CHECKS == 0)
        read_identity(thread, account);
    account->checks++;
    account->releases_at_check = thread->releases;

    struct sight_carrier *carrier = thread->carrier;
    if (carrier && !account->info.tid) {
        account->info.tid = (uint32_t)carrier->tid;
        account->described = false;
    }
    if (thread->phase == SIGHT_PHASE_ENDED) {
        read_origin(thread, account);
        account->info.ended_ns = thread->ended_ns;
        account->described = false;
    }
    if (!account->described)
        sight_sessions_describe(thread, &account->info);
    account->described = true;
}

void sight_account_carry(struct sight_account *account)
{
    account->info.origin = 0;
    sight_path_carry(&account->path);
    for (size_t i = 0; i < SIGHT_PLACES; i++)
        sight_stacks_carry(&account->places[i]);
}
