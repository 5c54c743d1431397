// Reading this program's own DWARF while memory runs out.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "native/binary.h"
#include "native/dwarf_guard.h"

// AddressSanitizer needs address space of its own for every allocation.
#ifdef __SANITIZE_ADDRESS__
#define use_up_memory() _exit(0)
#else
static void use_up_memory(void)
{
    static void *volatile taken;
    setrlimit(RLIMIT_AS, &(struct rlimit){ 0, RLIM_INFINITY });
    while ((taken = malloc(2048)))
        continue;
}
#endif

static void give_memory_back(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
}

static int status_of(bool (*child)(void))
{
    (void)fflush(stdout);
    pid_t pid = fork();
    if (!pid)
        _exit(child() ? 0 : 7);
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
}

static bool names_without_memory_and_lines_with_it(void)
{
    struct sight_mappings mappings = { .pid = getpid() };
    sight_mappings_read(&mappings, getpid(), NULL);
    sight_addr here = (uintptr_t)sight_binary_open;
    const struct sight_mapping *mapping = sight_mappings_find(&mappings, here);
    struct sight_binary *binary = sight_binary_open(&mappings, mapping, NULL);
    uint64_t address;
    if (!binary || !sight_binary_address(binary, here - mapping->start + mapping->offset, &address))
        return false;
    struct sight_place places[SIGHT_PLACES_MAX];
    use_up_memory();
    sight_binary_places(binary, address, places);
    bool named = places[0].symbol && strcmp(places[0].symbol, "sight_binary_open") == 0;
    give_memory_back();
    size_t count = sight_binary_places(binary, address, places);
    return named && places[count - 1].line;
}

TEST(symbols_stand_in_while_memory_is_short)
{
    CHECK_EQUAL(0, status_of(names_without_memory_and_lines_with_it));
}

static void read_first_unit(void *dwarf)
{
    Dwarf_CU *unit = NULL;
    use_up_memory();
    dwarf_get_units(dwarf, NULL, &unit, NULL, NULL, NULL, NULL);
}

static bool work_is_given_up(void)
{
    Dwarf *dwarf = sight_dwarf_guard(dwarf_begin(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), DWARF_C_READ));
    return dwarf && sight_dwarf_try(read_first_unit, dwarf) == SIGHT_DWARF_RUINED;
}

TEST(memory_that_runs_out_inside_libdw_ends_only_the_work)
{
    CHECK_EQUAL(0, status_of(work_is_given_up));
}
