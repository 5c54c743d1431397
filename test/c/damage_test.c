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
