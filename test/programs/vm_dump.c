// vm_dump PID [KEY=VALUE]... prints, as JSON, what src/vm sees in a process. It knows only what it is told:
//   rw=START-END ro=START-END SYMBOL=ADDRESS aarch64=1 force=VERSION   the image
//   depth=N     limits stacks
//   samples=N   prints stacks of the running main thread instead, a line each
//   faulty=N    reads everything N times through memory that lies, and prints counts
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "vm/vm.h"

static struct sight_catalog catalog;
static struct sight_buffer out;

static const char *option(char **arguments, const char *name)
{
    size_t length = strlen(name);
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, name, length) == 0 && (*arguments)[length] == '=')
            return *arguments + length + 1;
    }
    return NULL;
}

static sight_addr number(void *arguments, const char *name)
{
    const char *text = option(arguments, name);
    return text ? strtoull(text, NULL, 0) : 0;
}

static struct sight_vm *open_vm(struct sight_memory *memory, char **arguments, struct sight_error *err)
{
    struct sight_vm_segment segments[32];
    struct sight_vm_image image = {
        .machine = number(arguments, "aarch64") ? SIGHT_VM_AARCH64 : SIGHT_VM_X86_64,
        .segments = segments,
        .symbol = number,
        .context = arguments,
        .forced_version = option(arguments, "force"),
    };
    for (char **argument = arguments; *argument && image.segment_count < SIGHT_COUNT(segments); argument++) {
        if (strncmp(*argument, "rw=", 3) != 0 && strncmp(*argument, "ro=", 3) != 0)
            continue;
        char *dash;
        sight_addr start = strtoull(*argument + 3, &dash, 0);
        segments[image.segment_count++] = (struct sight_vm_segment){ .start = start,
                                                                     .end = strtoull(dash + 1, NULL, 0),
                                                                     .writable = (*argument)[1] == 'w' };
    }
    return sight_vm_open(memory, &image, err);
}

static void print_text(const char *key, const char *text)
{
    sight_buffer_printf(&out, "\"%s\":", key);
    sight_text_json(&out, text);
    sight_buffer_byte(&out, ',');
}

static void print_frames(sight_id stack)
{
    sight_buffer_byte(&out, '[');
    for (; stack; stack = sight_stack_at(&catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(&catalog, sight_stack_at(&catalog, stack).frame);
        struct sight_function function = sight_function_at(&catalog, frame.function);
        sight_buffer_byte(&out, '{');
        print_text("function", sight_string(&catalog, function.name));
        print_text("file", sight_string(&catalog, function.file));
        sight_buffer_printf(&out, "\"line\":%u}%s", frame.line,
                            sight_stack_at(&catalog, stack).parent ? "," : "");
    }
    sight_buffer_byte(&out, ']');
}

static void print_thread(struct sight_vm *vm, const struct sight_vm_thread *thread, size_t depth)
{
    char text[256];
    uint32_t line = 0;
    sight_buffer_byte(&out, '{');
    sight_vm_thread_name(vm, thread, text, sizeof text);
    print_text("name", text);
    sight_vm_ractor_name(vm, thread->ractor, text, sizeof text);
    print_text("ractor", text);
    print_text("origin", sight_vm_thread_origin(vm, thread, text, sizeof text, &line) ? text : "");

    struct sight_vm_gvl gvl = { 0 };
    bool ready = false;
    if (sight_vm_read_gvl(vm, thread->ractor, &gvl)) {
        SIGHT_EACH (waiter, &gvl.waiters)
            ready |= *waiter == thread->address;
    }
    print_text("gvl", gvl.holder == thread->address ? "holds" : ready ? "waits" : "");
    SIGHT_FREE(&gvl.waiters);

    struct sight_raw_stack raw = { 0 };
    bool changed = true;
    sight_vm_read_stack(vm, thread->ec, &raw);
    sight_vm_stacks_changed(vm, &(struct sight_raw_stack *){ &raw }, 1, &changed);
    sight_buffer_printf(&out,
                        "\"address\":%" PRIu64 ",\"waits_for\":%" PRIu64
                        ",\"tid\":%u,\"ractor_id\":%u,\"origin_line\":%u,"
                        "\"main\":%d,\"released\":%d,\"changed\":%d,\"frames\":",
                        thread->address, sight_vm_mutex_owner(vm, thread->locking_mutex), thread->tid,
                        thread->ractor_id, line, thread->main, thread->released, changed);
    print_frames(sight_vm_name_stack(vm, &catalog, &raw, depth).stack);
    sight_buffer_byte(&out, '}');
    sight_raw_stack_deinit(&raw);
}

static void print_vm(struct sight_vm *vm, struct sight_vm_threads *list, size_t depth)
{
    struct sight_vm_gc gc;
    sight_vm_read_gc(vm, &gc);
    sight_buffer_byte(&out, '{');
    print_text("version", sight_vm_version(vm));
    sight_buffer_printf(&out, "\"gc_count\":%" PRIu64 ",\"during_gc\":%d,\"refreshed\":%d,\"threads\":[",
                        gc.count, gc.during, sight_vm_refresh_threads(vm, list));
    SIGHT_EACH (thread, &list->threads) {
        sight_buffer_text(&out, thread == list->threads.items ? "" : ",");
        print_thread(vm, thread, depth);
    }
    sight_buffer_text(&out, "]}\n");
}

// Leaves out the samples during which the collector began or was at work, since their objects may be gone.
static void print_samples(struct sight_vm *vm, sight_addr ec, uint64_t count)
{
    struct sight_raw_stack raw = { 0 };
    for (; count; count--) {
        usleep(200);
        struct sight_vm_gc before;
        struct sight_vm_gc after;
        if (!sight_vm_read_gc(vm, &before) || before.during || !sight_vm_sample_stack(vm, ec, &raw))
            continue;
        sight_id stack = sight_vm_name_stack(vm, &catalog, &raw, 0).stack;
        if (sight_vm_read_gc(vm, &after) && !after.during && after.count == before.count) {
            print_frames(stack);
            sight_buffer_byte(&out, '\n');
        }
    }
    sight_raw_stack_deinit(&raw);
}

// Memory in which about one read in `rarity` has a word that is wrong.
struct faulty_memory {
    struct sight_memory memory;
    struct sight_memory *real;
    uint64_t rarity, draws, faults, earlier_word;
};

static uint64_t draw(struct faulty_memory *faulty)
{
    faulty->draws++;
    return sight_hash(&faulty->draws, sizeof faulty->draws) >> 8;
}

static size_t read_faulty(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    struct faulty_memory *faulty = (struct faulty_memory *)memory;
    size_t done = faulty->real->read_many(faulty->real, reads, count);
    for (size_t i = 0; i < done; i++) {
        uint64_t word;
        if (reads[i].size < sizeof word || draw(faulty) % faulty->rarity)
            continue;
        uint8_t *place =
            (uint8_t *)reads[i].into + draw(faulty) % (reads[i].size / sizeof word) * sizeof word;
        memcpy(&word, place, sizeof word);
        const uint64_t wrong[] = { 0, UINT64_MAX, word ^ 1ULL << draw(faulty) % 64, reads[i].address,
                                   faulty->earlier_word };
        memcpy(place, &wrong[draw(faulty) % SIGHT_COUNT(wrong)], sizeof word);
        faulty->earlier_word = word;
        faulty->faults++;
    }
    return done;
}

static void print_survival(struct sight_memory *real, char **arguments, uint64_t rounds)
{
    struct faulty_memory faulty = { .memory.read_many = read_faulty, .real = real };
    struct sight_vm_threads list = { 0 };
    unsigned listed = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        faulty.rarity = 50;
        struct sight_vm *vm = open_vm(&faulty.memory, arguments, NULL);
        if (vm && sight_vm_list_threads(vm, &list)) {
            faulty.rarity = 2 + round % 16;
            print_vm(vm, &list, 0);
            listed++;
        }
        out.size = 0;
        sight_vm_destroy(vm);
    }
    sight_buffer_printf(&out, "{\"listed\":%u,\"faults\":%" PRIu64 "}\n", listed, faulty.faults);
    SIGHT_FREE(&list.threads);
}

int main(int argc, char **argv)
{
    if (argc < 2 || !sight_catalog_init(&catalog))
        return 2;
    struct sight_process_memory memory;
    struct sight_error err = { .message = "cannot list the threads" };
    struct sight_vm_threads list = { 0 };
    sight_process_memory_init(&memory, (pid_t)strtol(argv[1], NULL, 10));
    struct sight_vm *vm = open_vm(&memory.memory, argv, &err);
    bool listed = vm && sight_vm_list_threads(vm, &list) && list.threads.count;
    if (!listed)
        fprintf(stderr, "%s\n%s\n", err.message, err.advice);
    else if (number(argv, "faulty"))
        print_survival(&memory.memory, argv, number(argv, "faulty"));
    else if (number(argv, "samples"))
        print_samples(vm, list.threads.items[0].ec, number(argv, "samples"));
    else
        print_vm(vm, &list, number(argv, "depth"));
    fputs(sight_buffer_string(&out), stdout);
    SIGHT_FREE(&list.threads);
    sight_vm_destroy(vm);
    return !listed;
}
