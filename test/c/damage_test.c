// What the fuzzers have found in the readers of a target's memory. Some of it fails only under UBSan.
#include "check.h"
#include "vm/reader.h"

enum {
    START = 4096
};

// `bytes` stand at START, and zeros everywhere else.
struct fake_memory {
    struct sight_memory memory;
    const void *bytes;
    size_t size;
};

static size_t read_fake(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    const struct fake_memory *fake = (const struct fake_memory *)memory;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < reads[i].size; j++) {
            uint64_t offset = reads[i].address + j - START;
            ((uint8_t *)reads[i].into)[j] = offset < fake->size ? ((const uint8_t *)fake->bytes)[offset] : 0;
        }
    }
    return count;
}

TEST(a_loop_that_doubles_the_thread_pointer_leads_to_no_slot)
{
    // mov %fs:0,%rdi; 1: add %rdi,%rdi; add %rdi,%rdi; jmp 1b
    static const char code[] = "\x64\x48\x8b\x3c\x25\0\0\0\0\x48\x03\xff\x48\x03\xff\xeb\xf8";
    struct fake_memory fake = { { read_fake }, code, sizeof code };
    CHECK(!sight_tls_decode(&fake.memory, SIGHT_VM_X86_64, START).found);
}

TEST(an_overwritten_description_gives_no_slot)
{
    struct sight_vm original = { 0 };
    CHECK(sight_layout_find("3.4", SIGHT_VM_X86_64, &original.layout));
    memset(&original.ec_slot, 0xfe, sizeof original.ec_slot);
    struct fake_memory fake = { { read_fake }, &original, sizeof original };
    struct sight_vm *vm = sight_vm_open_copy(&fake.memory, START, NULL);
    struct sight_tls_path path = { 0 };
    CHECK(vm && !sight_vm_tls_path(vm, &path, NULL));
    CHECK_EQUAL(0, path.offset);
    sight_vm_destroy(vm);
}

static void put_word(uint8_t *bytes, int64_t offset, uint64_t word)
{
    memcpy(bytes + offset, &word, sizeof word);
}

// Names the class twice, since the second time is from the cache. Returns how often that gave a name.
static int times_named(const char name[static 3])
{
    enum {
        STRING = 1024
    };
    struct sight_vm original = { 0 };
    CHECK(sight_layout_find("3.4", SIGHT_VM_X86_64, &original.layout));
    const struct sight_layout *layout = &original.layout;
    uint8_t heap[2 * STRING] = { 0 };
    put_word(heap, 0, (uint64_t)layout->type.klass);
    put_word(heap, layout->klass.size + layout->klass.path, START + STRING);
    heap[layout->klass.size + layout->klass.permanent_bit / 8] |= 1 << layout->klass.permanent_bit % 8;
    put_word(heap, STRING, (uint64_t)layout->type.string);
    put_word(heap, STRING + layout->string.length, 3);
    memcpy(heap + STRING + layout->string.embedded, name, 3);

    struct fake_memory fake = { { read_fake }, &original, sizeof original };
    struct sight_vm *vm = sight_vm_open_copy(&fake.memory, START, NULL);
    fake = (struct fake_memory){ { read_fake }, heap, sizeof heap };
    struct sight_catalog catalog;
    CHECK(sight_catalog_init(&catalog));
    int named = 0;
    for (int i = 0; vm && i < 2; i++)
        named += sight_vm_name_class(vm, &catalog, START) != 0;
    sight_catalog_deinit(&catalog);
    sight_vm_destroy(vm);
    return named;
}

TEST(a_class_name_with_a_zero_byte_is_no_name)
{
    CHECK_EQUAL(2, times_named("Api"));
    CHECK_EQUAL(0, times_named("\0pi"));
    CHECK_EQUAL(0, times_named("A\0i"));
}

TEST(a_root_fiber_beyond_the_threads_name_is_read_too)
{
    enum {
        VM = 1 << 20,
        FIBER = 0x5eed0
    };
    struct sight_vm original = { .address = VM, .pthread_tid = SIGHT_ABSENT };
    struct sight_layout *layout = &original.layout;
    CHECK(sight_layout_find("3.4", SIGHT_VM_X86_64, layout));
    layout->thread.name = layout->thread.locking_mutex;
    CHECK(layout->thread.root_fiber > layout->thread.name);
    uint8_t thread_bytes[SIGHT_STRUCT_MAX] = { 0 };
    put_word(thread_bytes, layout->thread.vm, VM);
    put_word(thread_bytes, layout->thread.root_fiber, FIBER);

    struct fake_memory fake = { { read_fake }, &original, sizeof original };
    struct sight_vm *vm = sight_vm_open_copy(&fake.memory, START, NULL);
    fake.bytes = thread_bytes;
    fake.size = sizeof thread_bytes;
    struct sight_vm_thread thread = { 0 };
    CHECK(vm && sight_vm_read_thread(vm, START, &thread));
    CHECK_EQUAL(FIBER, thread.root_fiber);
    sight_vm_destroy(vm);
}
