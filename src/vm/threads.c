// Threads, Ractors, the GVL and Mutexes.
#include "vm/reader.h"

enum {
    STATUS_MASK = 3,
    ATTEMPTS = 3,
};

// ccan/list: a ring through its head.
struct node {
    sight_addr next, previous;
};

// The name is last in a sound Ruby, but calibration on damaged memory can place it anywhere.
static size_t thread_size(const struct sight_layout *layout)
{
    sight_offset last = SIGHT_MAX(layout->thread.locking_mutex, layout->thread.root_fiber);
    return (size_t)SIGHT_MAX(last, layout->thread.name) + SIGHT_WORD;
}

bool sight_vm_is_thread(struct sight_vm *vm, sight_addr address)
{
    return sight_is_pointer(address) && sight_vm_word(vm, address, vm->layout.thread.vm) == vm->address;
}

static uint32_t read_tid(struct sight_vm *vm, const uint8_t *bytes, const struct sight_vm_thread *thread)
{
    const struct sight_layout *layout = &vm->layout;
    uint32_t tid = sight_int_at(bytes, layout->thread.tid);
    if (layout->thread.native != SIGHT_ABSENT)
        tid = (uint32_t)sight_vm_word(vm, thread->native, layout->native.tid);
    // Ruby keeps no tid before 3.1, and several releases keep the parent's after a fork.
    if (vm->pthread_tid != SIGHT_ABSENT && (thread->main || !tid)) {
        sight_addr pthread = layout->thread.native == SIGHT_ABSENT
                                 ? thread->native
                                 : sight_vm_word(vm, thread->native, layout->native.pthread);
        tid = (uint32_t)sight_vm_word(vm, pthread, vm->pthread_tid);
    }
    return (int32_t)tid > 0 ? tid : 0;
}

// Updates what changes in a thread's life.
static bool parse_thread(struct sight_vm *vm, const uint8_t *bytes, struct sight_vm_thread *thread)
{
    const struct sight_layout *layout = &vm->layout;
    if (sight_word_at(bytes, layout->thread.vm) != vm->address)
        return false;
    int32_t status = bytes[layout->thread.status_bit / 8] >> layout->thread.status_bit % 8 & STATUS_MASK;
    thread->object = sight_word_at(bytes, layout->thread.self);
    thread->ec = sight_word_at(bytes, layout->thread.ec);
    thread->root_fiber = sight_word_at(bytes, layout->thread.root_fiber);
    thread->name = sight_word_at(bytes, layout->thread.name);
    thread->ractor =
        layout->thread.ractor == SIGHT_ABSENT ? vm->address : sight_word_at(bytes, layout->thread.ractor);
    thread->locking_mutex = sight_word_at(bytes, layout->thread.locking_mutex);
    thread->ended = status == layout->thread.killed;
    thread->released = status != layout->thread.runnable;
    sight_addr native = sight_word_at(bytes, layout->thread.native == SIGHT_ABSENT ? layout->thread.pthread
                                                                                   : layout->thread.native);
    if (native != thread->native || !thread->tid) {
        thread->native = native;
        thread->tid = read_tid(vm, bytes, thread);
    }
    return true;
}

static uint32_t read_ractor_id(struct sight_vm *vm, sight_addr ractor)
{
    return ractor == vm->main_ractor ? 0 : (uint32_t)sight_vm_word(vm, ractor, vm->layout.ractor.id);
}

static sight_addr read_main_thread(struct sight_vm *vm)
{
    return sight_vm_word(vm, vm->address, vm->layout.vm.main_thread);
}

bool sight_vm_read_thread(struct sight_vm *vm, sight_addr address, struct sight_vm_thread *thread)
{
    uint8_t bytes[SIGHT_STRUCT_MAX];
    sight_addr main_thread;
    const struct sight_read reads[] = {
        { address, bytes, thread_size(&vm->layout) },
        { vm->address + vm->layout.vm.main_thread, &main_thread, sizeof main_thread },
    };
    *thread = (struct sight_vm_thread){ .address = address };
    if (vm->memory->read_many(vm->memory, reads, SIGHT_COUNT(reads)) != SIGHT_COUNT(reads))
        return false;
    thread->main = address == main_thread;
    if (!parse_thread(vm, bytes, thread))
        return false;
    thread->ractor_id = read_ractor_id(vm, thread->ractor);
    return true;
}

static bool list_ractor(struct sight_vm *vm, sight_addr ractor, sight_addr main_thread,
                        struct sight_vm_threads *list)
{
    const struct sight_layout *layout = &vm->layout;
    uint32_t ractor_id = read_ractor_id(vm, ractor);
    sight_addr head = ractor + layout->ractor.threads;
    sight_addr previous = head;
    for (sight_addr node = sight_vm_word(vm, head, 0); node != head;) {
        uint8_t bytes[SIGHT_STRUCT_MAX];
        struct sight_vm_thread thread = { .address = node - layout->thread.node, .ractor_id = ractor_id };
        thread.main = thread.address == main_thread;
        if (list->threads.count == SIGHT_LIST_MAX ||
            !sight_vm_read(vm, thread.address, bytes, thread_size(layout)) ||
            sight_word_at(bytes, layout->thread.node + SIGHT_WORD) != previous ||
            !parse_thread(vm, bytes, &thread) || !SIGHT_PUSH(&list->threads, thread))
            return false;
        previous = node;
        node = sight_word_at(bytes, layout->thread.node);
    }
    return true;
}

static bool list_once(struct sight_vm *vm, struct sight_vm_threads *list)
{
    const struct sight_layout *layout = &vm->layout;
    sight_addr main_thread = read_main_thread(vm);
    list->threads.count = list->ractor_count = 0;
    if (!main_thread)
        return false;
    if (layout->vm.ractors == SIGHT_ABSENT)
        return list_ractor(vm, vm->address, main_thread, list);

    sight_addr head = vm->address + layout->vm.ractors;
    sight_addr previous = head;
    for (sight_addr at = sight_vm_word(vm, head, 0); at != head; list->ractor_count++) {
        struct node node;
        if (!sight_vm_read(vm, at, &node, sizeof node) || node.previous != previous ||
            list->ractor_count == SIGHT_LIST_MAX ||
            !list_ractor(vm, at - layout->ractor.node, main_thread, list))
            return false;
        previous = at;
        at = node.next;
    }
    return true;
}

bool sight_vm_list_threads(struct sight_vm *vm, struct sight_vm_threads *list)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (list_once(vm, list))
            return true;
    }
    return false;
}

// Each thread's links tell whether its neighbours are still those of the list.
static bool is_in_place(const struct sight_vm *vm, const struct sight_vm_threads *list, size_t index,
                        const uint8_t *bytes)
{
    const struct sight_layout *layout = &vm->layout;
    const struct sight_vm_thread *thread = &list->threads.items[index];
    sight_addr head = thread->ractor + layout->ractor.threads;
    bool first = index == 0 || thread[-1].ractor != thread->ractor;
    bool last = index + 1 == list->threads.count || thread[1].ractor != thread->ractor;
    return sight_word_at(bytes, layout->thread.node) ==
               (last ? head : thread[1].address + layout->thread.node) &&
           sight_word_at(bytes, layout->thread.node + SIGHT_WORD) ==
               (first ? head : thread[-1].address + layout->thread.node) &&
           sight_word_at(bytes, layout->thread.self) == thread->object;
}

bool sight_vm_refresh_threads(struct sight_vm *vm, struct sight_vm_threads *list)
{
    size_t size = thread_size(&vm->layout);
    size_t count = list->threads.count;
    uint8_t *bytes = sight_vm_scratch(vm, count * size);
    if (!count || !bytes || !SIGHT_RESERVE(&vm->reads, count + 1))
        return false;
    uint32_t ractor_count = 0;
    for (size_t i = 0; i < count; i++)
        vm->reads.items[vm->reads.count++] =
            (struct sight_read){ list->threads.items[i].address, bytes + i * size, size };
    if (vm->layout.vm.ractor_count != SIGHT_ABSENT)
        vm->reads.items[vm->reads.count++] = (struct sight_read){ vm->address + vm->layout.vm.ractor_count,
                                                                  &ractor_count, sizeof ractor_count };
    sight_vm_read_batch(vm);
    for (size_t i = 0; i < count; i++) {
        if (!is_in_place(vm, list, i, bytes + i * size) ||
            !parse_thread(vm, bytes + i * size, &list->threads.items[i]))
            return false;
    }
    return ractor_count == list->ractor_count;
}

void sight_vm_thread_name(struct sight_vm *vm, const struct sight_vm_thread *thread, char *name, size_t size)
{
    sight_vm_copy_string(vm, sight_vm_word(vm, thread->address, vm->layout.thread.name), name, size);
}

void sight_vm_ractor_name(struct sight_vm *vm, sight_addr ractor, char *name, size_t size)
{
    sight_vm_copy_string(vm, sight_vm_word(vm, ractor, vm->layout.ractor.name), name, size);
}

static bool read_block(struct sight_vm *vm, const struct sight_vm_thread *thread, struct sight_iseq *iseq)
{
    sight_addr proc = sight_vm_data(vm, sight_vm_word(vm, thread->address, vm->layout.thread.proc));
    return sight_vm_read_iseq(vm, sight_vm_word(vm, proc, vm->layout.data.proc_iseq), iseq);
}

sight_addr sight_vm_thread_block(struct sight_vm *vm, const struct sight_vm_thread *thread)
{
    struct sight_iseq iseq;
    return read_block(vm, thread, &iseq) ? iseq.encoded : 0;
}

bool sight_vm_thread_origin(struct sight_vm *vm, const struct sight_vm_thread *thread, char *path,
                            size_t size, uint32_t *line)
{
    struct sight_iseq iseq;
    if (!read_block(vm, thread, &iseq))
        return false;
    sight_vm_copy_string(vm, sight_vm_iseq_path(vm, &iseq), path, size);
    *line = iseq.first_line;
    return true;
}

// The last node is known from the head, so a single waiter costs no read.
static bool read_queue(struct sight_vm *vm, sight_addr head, struct node ends, struct sight_vm_gvl *gvl)
{
    if (ends.next == head || ends.previous == head)
        return ends.next == ends.previous;
    sight_addr previous = head;
    for (sight_addr at = ends.next; gvl->waiters.count < SIGHT_LIST_MAX;) {
        if (!sight_is_pointer(at) || !SIGHT_PUSH(&gvl->waiters, at - vm->layout.thread.ready_node))
            return false;
        if (at == ends.previous)
            return true;
        struct node node;
        if (!sight_vm_read(vm, at, &node, sizeof node) || node.previous != previous || node.next == head)
            return false;
        previous = at;
        at = node.next;
    }
    return false;
}

// A thread that was made to yield waits outside the queue until the next one has taken over
// (thread_pthread.c, gvl_yield), and Ruby 2.5 has no queue at all. Such a thread still calls itself runnable.
static void add_unqueued(struct sight_vm *vm, sight_addr ractor, struct sight_vm_gvl *gvl)
{
    struct sight_vm_threads list = { 0 };
    size_t queued = gvl->waiters.count;
    if (!list_ractor(vm, ractor, 0, &list))
        list.threads.count = 0;
    SIGHT_EACH (thread, &list.threads) {
        bool known = thread->released || thread->address == gvl->holder;
        for (size_t i = 0; !known && i < queued; i++)
            known = gvl->waiters.items[i] == thread->address;
        if (!known && !SIGHT_PUSH(&gvl->waiters, thread->address))
            break;
    }
    SIGHT_FREE(&list.threads);
}

static bool read_gvl_once(struct sight_vm *vm, sight_addr ractor, struct sight_vm_gvl *gvl)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t bytes[SIGHT_STRUCT_MAX];
    sight_offset last = SIGHT_MAX(SIGHT_MAX(layout->ractor.holder, layout->ractor.ready + SIGHT_WORD),
                                  layout->ractor.yielding);
    gvl->holder = gvl->waiters.count = 0;
    if (!sight_vm_read(vm, ractor, bytes, (size_t)last + SIGHT_WORD))
        return false;
    if (layout->ractor.held == SIGHT_ABSENT || sight_word_at(bytes, layout->ractor.held))
        gvl->holder = sight_word_at(bytes, layout->ractor.holder);
    if (layout->ractor.ready != SIGHT_ABSENT) {
        struct node ends;
        memcpy(&ends, bytes + layout->ractor.ready, sizeof ends);
        if (!read_queue(vm, ractor + layout->ractor.ready, ends, gvl))
            return false;
    }
    if (sight_int_at(bytes, layout->ractor.yielding) || sight_word_at(bytes, layout->ractor.ready_count))
        add_unqueued(vm, ractor, gvl);
    return true;
}

bool sight_vm_read_gvl(struct sight_vm *vm, sight_addr ractor, struct sight_vm_gvl *gvl)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (read_gvl_once(vm, ractor, gvl))
            return true;
    }
    gvl->waiters.count = 0;
    return false;
}

sight_addr sight_vm_gvl_holder_address(const struct sight_vm *vm, sight_addr ractor)
{
    return ractor + vm->layout.ractor.holder;
}

// thread_sync.c keeps rb_mutex_t to itself. Its first word is 0 while it is free, and otherwise the owning
// thread (2.x), the owning fiber (3.x), or a serial number with the thread after it (4.0).
sight_addr sight_vm_mutex_owner(struct sight_vm *vm, sight_addr mutex)
{
    uint64_t words[2];
    if (!sight_vm_read(vm, sight_vm_data(vm, mutex), words, sizeof words) || !words[0])
        return 0;
    if (sight_vm_is_thread(vm, words[0]))
        return words[0];
    sight_addr owner = sight_vm_word(vm, words[0] + vm->fiber_ec, vm->layout.ec.thread);
    if (sight_vm_is_thread(vm, owner))
        return owner;
    return sight_vm_is_thread(vm, words[1]) ? words[1] : 0;
}
