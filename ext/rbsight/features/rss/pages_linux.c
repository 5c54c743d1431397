#include "features/rss/pages.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "os/procfs.h"

// Of an entry of pagemap: see the kernel's Documentation/admin-guide/mm/pagemap.rst.
static const uint64_t PRESENT = UINT64_C(1) << 63, EXCLUSIVE = UINT64_C(1) << 56;

static uint64_t kilobytes_after(const char *text, const char *heading)
{
    return strtoull(sight_procfs_after(text, heading), NULL, 10) * 1024;
}

bool sight_rss_status_read(struct sight_rss_status *status)
{
    struct sight_buffer buffer = { 0 };
    sight_procfs_take(sight_procfs_open("self/status"), &buffer);
    const char *text = sight_buffer_string(&buffer);
    *status = (struct sight_rss_status){
        .anonymous_bytes = kilobytes_after(text, "\nRssAnon:"),
        .file_bytes = kilobytes_after(text, "\nRssFile:") + kilobytes_after(text, "\nRssShmem:"),
        .peak_bytes = kilobytes_after(text, "\nVmHWM:"),
    };
    sight_buffer_deinit(&buffer);
    return status->anonymous_bytes != 0;
}

uint64_t sight_bytes_per_fault(void)
{
    enum {
        PAGES_AROUND_A_FAULT = 16
    };
    struct sight_buffer setting = { 0 };
    sight_procfs_take(open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC), &setting);
    bool huge = strstr(sight_buffer_string(&setting), "[always]");
    sight_buffer_deinit(&setting);
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    return page_bytes * (huge ? page_bytes / sizeof(uint64_t) : PAGES_AROUND_A_FAULT);
}

bool sight_pages_open(struct sight_pages *pages)
{
    pages->contents_fd = sight_procfs_open("self/mem");
    pages->states_fd = sight_procfs_open("self/pagemap");
    pages->page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    pages->copied_from = pages->copied_to = pages->known_count = 0;
    if (pages->contents_fd >= 0 && pages->states_fd >= 0)
        return true;
    sight_pages_close(pages);
    return false;
}

void sight_pages_close(struct sight_pages *pages)
{
    if (pages->contents_fd >= 0)
        close(pages->contents_fd);
    if (pages->states_fd >= 0)
        close(pages->states_fd);
}

static uint64_t state_of(struct sight_pages *pages, uint64_t page)
{
    if (page - pages->first_known >= pages->known_count) {
        ssize_t got =
            pread(pages->states_fd, pages->states, sizeof pages->states, (off_t)(page * sizeof(uint64_t)));
        if (got < (ssize_t)sizeof pages->states)
            memset(pages->states, 0, sizeof pages->states);
        pages->first_known = page;
        pages->known_count = SIGHT_COUNT(pages->states);
    }
    return pages->states[page - pages->first_known];
}

struct sight_residence sight_pages_count(struct sight_pages *pages, sight_addr from, sight_addr to)
{
    struct sight_residence residence = { 0 };
    for (uint64_t page = from / pages->page_bytes; from < to; page++) {
        sight_addr end = SIGHT_MIN((page + 1) * pages->page_bytes, to);
        uint64_t state = state_of(pages, page);
        residence.bytes += state & PRESENT ? end - from : 0;
        residence.private_bytes += state & PRESENT && state & EXCLUSIVE ? end - from : 0;
        from = end;
    }
    return residence;
}

sight_addr sight_pages_next_resident(struct sight_pages *pages, sight_addr from, sight_addr to)
{
    for (uint64_t page = from / pages->page_bytes; from < to && !(state_of(pages, page) & PRESENT);)
        from = ++page * pages->page_bytes;
    return SIGHT_MIN(from, to);
}

const uint64_t *sight_pages_at(struct sight_pages *pages, sight_addr address, size_t size, size_t ahead)
{
    if (address < pages->copied_from || address + size > pages->copied_to) {
        ssize_t got = pread(pages->contents_fd, pages->copy,
                            SIGHT_MIN(SIGHT_MAX(size, ahead), sizeof pages->copy), (off_t)address);
        pages->copied_from = address;
        pages->copied_to = address + (got > 0 ? (uint64_t)got : 0);
    }
    return address + size <= pages->copied_to
               ? &pages->copy[(address - pages->copied_from) / sizeof(uint64_t)]
               : NULL;
}

bool sight_pages_read(struct sight_pages *pages, sight_addr address, void *bytes, size_t size)
{
    return pread(pages->contents_fd, bytes, size, (off_t)address) == (ssize_t)size;
}
