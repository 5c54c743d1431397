// The unwinder on this program's own stacks, whose truth is in this file.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "native/demangle.h"
#include "native/native.h"
#include "os/context.h"
#include "os/procfs.h"

#define FRAME __attribute__((noinline, no_sanitize("address"))) static
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

static struct {
    struct sight_memory memory;
    int pipe[2];
    struct sight_catalog catalog;
    struct sight_native *native;
    struct sight_buffer bytes, text;
    struct sight_machine_stack machine;
    volatile sig_atomic_t captured;
} self;

// Through a pipe, which an emulator has too. The system call is direct so that a sanitizer looks away.
static size_t read_own(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    (void)memory;
    for (size_t i = 0; i < count; i++) {
        long size = syscall(SYS_write, self.pipe[1], reads[i].address, reads[i].size);
        if (size <= 0 || read(self.pipe[0], reads[i].into, (size_t)size) != (ssize_t)reads[i].size)
            return i;
    }
    return count;
}

static void begin(void)
{
    if (!self.memory.read_many) {
        self.memory.read_many = read_own;
        CHECK(pipe(self.pipe) == 0 && sight_catalog_init(&self.catalog));
        CHECK(sight_buffer_room(&self.bytes, 1 << 20));
        self.native = sight_native_create(&self.memory, &(struct sight_mappings){ .pid = getpid() },
                                          &self.catalog, false);
    }
    self.captured = false;
}

static void capture_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    if (!self.captured)
        self.machine = sight_native_capture(self.native, &registers, 0, &self.bytes);
    self.captured = true;
}

static void capture_on(int number)
{
    sigaction(number, &(struct sigaction){ .sa_sigaction = capture_signal, .sa_flags = SA_SIGINFO }, NULL);
}

// The names from the root, each followed by a semicolon.
static const char *names_of(sight_id stack)
{
    SIGHT_ARRAY(sight_id) names = { 0 };
    for (; stack; stack = sight_stack_at(&self.catalog, stack).parent) {
        sight_id frame = sight_stack_at(&self.catalog, stack).frame;
        CHECK(SIGHT_PUSH(
            &names, sight_function_at(&self.catalog, sight_frame_at(&self.catalog, frame).function).name));
    }
    self.text.size = 0;
    while (names.count)
        sight_buffer_printf(&self.text, "%s;", sight_string(&self.catalog, names.items[--names.count]));
    SIGHT_FREE(&names);
    return sight_buffer_string(&self.text);
}

static const char *unwound(void)
{
    return names_of(sight_native_stack(self.native, &self.machine, NULL));
}

#define CHECK_HOLDS(text, part)                                                  \
    do {                                                                         \
        const char *text_ = (text);                                              \
        CHECK_THAT(strstr(text_, part), "\"%s\" is not in \"%s\"", part, text_); \
    } while (0)
#define CHECK_BEGINS(text, part)                                                               \
    do {                                                                                       \
        const char *text_ = (text);                                                            \
        CHECK_THAT(strstr(text_, part) == text_, "\"%s\" does not begin \"%s\"", part, text_); \
    } while (0)

static int inlined_line;

__attribute__((always_inline)) static inline void inlined(void)
{
    capture_on(SIGUSR1);
    inlined_line = __LINE__, raise(SIGUSR1);
}

FRAME void innermost(void)
{
    inlined();
    NO_TAIL_CALL;
}

// Its size is not known at compile time, so its rule goes by the frame pointer.
FRAME void with_alloca(void (*next)(void))
{
    static volatile size_t size = 200;
    char *room = __builtin_alloca(size); // NOLINT(bugprone-signal-handler): its signal is raised on purpose
    for (size_t i = 0; i < size; i++)
        ((volatile char *)room)[i] = 0;
    next();
    NO_TAIL_CALL;
}

FRAME void outermost(void)
{
    with_alloca(innermost);
    NO_TAIL_CALL;
}

TEST(a_stack_reaches_its_root_with_inlined_functions_and_lines)
{
    begin();
    outermost();
    CHECK_BEGINS(unwound(), "_start;");
    CHECK_HOLDS(unwound(), ";outermost;with_alloca;innermost;inlined;");
    sight_id stack = sight_native_stack(self.native, &self.machine, NULL);
    sight_id name = sight_intern_string(&self.catalog, "inlined");
    struct sight_frame frame = { 0 };
    for (; stack && sight_function_at(&self.catalog, frame.function).name != name;
         stack = sight_stack_at(&self.catalog, stack).parent)
        frame = sight_frame_at(&self.catalog, sight_stack_at(&self.catalog, stack).frame);
    CHECK_EQUAL(inlined_line, frame.line);
    CHECK_HOLDS(sight_string(&self.catalog, sight_function_at(&self.catalog, frame.function).file),
                "unwind_elf_test.c");
}

TEST(an_address_is_looked_up_once)
{
    begin();
    outermost();
    unwound();
    uint64_t lookups = sight_native_lookups(self.native);
    CHECK(lookups > 5);
    for (int i = 0; i < 100; i++)
        unwound();
    CHECK_EQUAL(lookups, sight_native_lookups(self.native));
}

FRAME void *thread_root(void *unused)
{
    outermost();
    NO_TAIL_CALL;
    return unused;
}

TEST(a_thread_reaches_its_root)
{
    begin();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, thread_root, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK_HOLDS(unwound(), ";thread_root;outermost;");
    CHECK(!strstr(unwound(), SIGHT_MARKER_GAP));
}

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

// Ticks land in prologues, epilogues, PLT stubs, libc's assembly and the vDSO.
FRAME void busy_until_captured(void)
{
    while (!self.captured) {
        char words[4][16] = { "d", "b", "c" };
        snprintf(words[3], sizeof words[3], "%" PRIu64, sight_now_ns() % 1000);
        qsort(words, 4, sizeof words[0], compare);
    }
}

TEST(any_instruction_leads_to_the_root)
{
    begin();
    capture_on(SIGALRM);
    int whole = 0;
    for (int i = 0; i < 500; i++) {
        self.captured = false;
        setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
        with_alloca(busy_until_captured);
        const char *names = unwound();
        whole += strstr(names, "_start;") == names && strstr(names, ";main;");
    }
    CHECK_THAT(whole >= 495, "only %d of 500 are whole", whole);
}

TEST(a_cut_copy_begins_with_a_marker)
{
    begin();
    outermost();
    size_t cut = 0;
    for (size_t size = self.machine.size; size; size -= SIGHT_MIN(size, 24U)) {
        self.machine.size = size;
        const char *names = unwound();
        cut += strstr(names, SIGHT_MARKER_GAP) == names;
        CHECK_THAT(strstr(names, "_start;") == names || strstr(names, SIGHT_MARKER_GAP) == names, "%s",
                   names);
    }
    CHECK(cut > 10);
}

static uint64_t random_word(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return state ^ state >> 33;
}

TEST(a_corrupt_stack_is_only_cut)
{
    begin();
    size_t cut = 0;
    for (int round = 0; round < 2000; round++) {
        if (round % 8 == 0) {
            self.captured = false;
            outermost();
        }
        // Garbage, a word from elsewhere in the stack, or a zero.
        uint64_t *words = (uint64_t *)self.bytes.bytes;
        size_t count = SIGHT_MIN(self.machine.size / sizeof *words, 160U);
        for (int i = 0; i < 4; i++)
            words[random_word() % count] = i == 0 ? random_word() : i == 1 ? 0 : words[random_word() % count];
        const char *names = unwound();
        cut += strstr(names, SIGHT_MARKER_GAP) == names;
        CHECK_THAT(strstr(names, "_start;") == names || strstr(names, SIGHT_MARKER_GAP) == names, "%s",
                   names);
    }
    CHECK(cut > 100);
}

TEST(a_frozen_target_keeps_its_mappings_through_a_preload)
{
    begin();
    outermost();
    struct sight_mappings mappings = { 0 };
    CHECK(sight_mappings_read(&mappings, getpid(), NULL));
    mappings.pid = 0;
    struct sight_native *native = sight_native_create(&self.memory, &mappings, &self.catalog, false);
    sight_native_preload(native, (uintptr_t)outermost);
    CHECK_HOLDS(names_of(sight_native_stack(native, &self.machine, NULL)), ";with_alloca;innermost;");
    sight_native_destroy(native);
    sight_mappings_deinit(&mappings);
}

static void leaf_at(sight_addr pc)
{
    sight_task_registers_init(&self.machine.registers, pc, self.machine.registers.sp);
}

TEST(the_vdso_has_names)
{
    begin();
    outermost();
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = vdso ? dlsym(vdso, "__vdso_clock_getres") : NULL;
    if (!function) {
        puts("skipped: no vDSO that dlopen knows");
        return;
    }
    leaf_at((uintptr_t)function);
    CHECK_HOLDS(unwound(), "clock_getres;");
}

// Maps a copy of this program whose headers, tables and DWARF are damaged, and names addresses in it.
static void look_into_damaged_copy(const struct sight_buffer *program, int round)
{
    size_t size = round % 4 ? program->size : random_word() % program->size + 1;
    int fd = memfd_create("damaged", 0);
    CHECK(write(fd, program->bytes, size) == (ssize_t)size);
    for (int i = 0; i < round * 40; i++) {
        size_t edge = SIGHT_MIN(size, 3000U);
        size_t at = i == 7   ? random_word() % edge
                    : i == 9 ? size - 1 - random_word() % edge
                             : random_word() % size;
        CHECK(pwrite(fd, &(uint8_t){ (uint8_t)random_word() }, 1, (off_t)at) == 1);
    }
    void *copy = mmap(NULL, program->size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct sight_mappings mappings = { 0 };
    struct sight_mapping mapping = {
        .start = (uintptr_t)copy, .end = (uintptr_t)copy + program->size, .readable = true, .executable = true
    };
    CHECK(sight_mappings_add(&mappings, mapping, path, strlen(path)));
    struct sight_native *native = sight_native_create(&self.memory, &mappings, &self.catalog, false);
    extern const char etext[];
    for (int i = 0; i < 100; i++) {
        leaf_at(mapping.start + random_word() % ((uintptr_t)etext - getauxval(AT_PHDR)));
        sight_id leaf = sight_stack_at(&self.catalog, sight_native_stack(native, &self.machine, NULL)).frame;
        sight_id library =
            sight_function_at(&self.catalog, sight_frame_at(&self.catalog, leaf).function).library;
        CHECK_TEXT(path, sight_string(&self.catalog, library));
    }
    sight_native_destroy(native);
    sight_mappings_deinit(&mappings);
    munmap(copy, program->size);
    close(fd);
}

// libelf loses a few bytes over some damaged sections.
__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void); // NOLINT(bugprone-reserved-identifier)

TEST(a_damaged_file_still_gives_a_frame)
{
    begin();
    outermost();
    struct sight_buffer program = { 0 };
    CHECK(sight_procfs_take(sight_procfs_open("self/exe"), &program));
    const char *rounds = getenv("RBSIGHT_FUZZ_ROUNDS");
    if (__lsan_disable)
        __lsan_disable();
    for (int round = 0; round < (rounds ? atoi(rounds) : 30); round++)
        look_into_damaged_copy(&program, round % 200);
    if (__lsan_enable)
        __lsan_enable();
    sight_buffer_deinit(&program);
}

static void check_generated(const void *code, size_t size)
{
    // As a JIT's region: code, then pages that nothing may touch yet.
    uint8_t *region = mmap(NULL, 3 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *page = region + (1 << 16);
    CHECK(mprotect(page, 1 << 16, PROT_READ | PROT_WRITE) == 0);
    memcpy(page, code, size);
    CHECK(mprotect(page, 1 << 16, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache((char *)page, (char *)page + size);
    self.captured = false;
    void (*generated)(void (*)(void));
    memcpy(&generated, &page, sizeof generated);
    generated(outermost);
    CHECK_BEGINS(unwound(), "_start;");
    CHECK_HOLDS(unwound(), "check_generated;outermost;with_alloca;");
}

TEST(generated_code_is_stepped_over_and_hidden)
{
    begin();
#if defined(__x86_64__)
    // push %r13; push %r12; push %rbx; call *%rdi; pop them; ret
    check_generated("\x41\x55\x41\x54\x53\xff\xd7\x5b\x41\x5c\x41\x5d\xc3", 13);
    // push %rbp; mov %rsp,%rbp; sub $0x400,%rsp; call *%rdi; leave; ret
    check_generated("\x55\x48\x89\xe5\x48\x81\xec\x00\x04\x00\x00\xff\xd7\xc9\xc3", 15);
#else
    // stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret
    check_generated((uint32_t[]){ 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 }, 20);
#endif
}

#if defined(__x86_64__)
FRAME void handler(int number)
{
    (void)number;
    outermost();
    NO_TAIL_CALL;
}

FRAME void interrupted(void)
{
    raise(SIGUSR2);
    NO_TAIL_CALL;
}

TEST(a_signal_frame_is_crossed)
{
    begin();
    signal(SIGUSR2, handler);
    interrupted();
    CHECK_BEGINS(unwound(), "_start;");
    CHECK_HOLDS(unwound(), ";interrupted;");
    CHECK_HOLDS(unwound(), ";handler;outermost;");
    CHECK_HOLDS(unwound(), ";(signal);");
}

// What the kernel tells of a thread that is blocked right under the caller.
FRAME void note_pc_and_sp(void)
{
    struct sight_task_registers registers;
    sight_task_registers_init(&registers, (uintptr_t)__builtin_return_address(0),
                              (uintptr_t)__builtin_dwarf_cfa());
    self.machine = sight_native_capture(self.native, &registers, 0, &self.bytes);
}

TEST(a_missing_frame_pointer_is_worked_out)
{
    begin();
    with_alloca(note_pc_and_sp);
    CHECK_BEGINS(unwound(), "_start;");
    CHECK_HOLDS(unwound(), ";main;a_missing_frame_pointer_is_worked_out;with_alloca;");
}
#endif

static const char *demangled(const char *symbol)
{
    self.text.size = 0;
    sight_demangle(&self.text, symbol);
    return sight_buffer_string(&self.text);
}

TEST(symbols_read_as_written)
{
    CHECK_TEXT("gc_sweep", demangled("gc_sweep.part.0.cold"));
    CHECK_TEXT("memcpy", demangled("memcpy@@GLIBC_2.14"));
    CHECK_TEXT("_Znot", demangled("_Znot"));
    CHECK_TEXT("_ZN99short", demangled("_ZN99short"));
    CHECK_TEXT("yjit::core::gen_block", demangled("_ZN4yjit4core9gen_block17h0123456789abcdefE.llvm.77"));
    CHECK_TEXT("<T as a::B>::f", demangled("_ZN26_$LT$T$u20$as$u20$a..B$GT$1f17h0123456789abcdefE"));
    if (dlopen("libstdc++.so.6", RTLD_LAZY))
        CHECK_TEXT("geo::Grid::fill(int)", demangled("_ZN3geo4Grid4fillEi.cold"));
}
