#include "native/source.h"

#include <dwarf.h>

enum {
    NESTING_MAX = 64,
    RANGES_MAX = 1 << 20,
};

static void add_ranges(struct sight_ranges *ranges, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    ptrdiff_t next = 0;
    for (int i = 0; i < RANGES_MAX && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0; i++) {
        // The linker moves the ranges of code that it dropped to zero.
        if (start && start < end && !SIGHT_PUSH(&ranges->list, (struct sight_range){ start, end, value }))
            return;
    }
}

void sight_source_init(struct sight_source *source, Dwarf *dwarf)
{
    *source = (struct sight_source){ .dwarf = dwarf };
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        if (die.addr && SIGHT_PUSH(&source->units, (struct sight_source_unit){ .die = die }))
            add_ranges(&source->unit_ranges, &die, source->units.count - 1);
    }
    sight_ranges_sort(&source->unit_ranges);
}

void sight_source_deinit(struct sight_source *source)
{
    SIGHT_EACH (unit, &source->units)
        SIGHT_FREE(&unit->functions.list);
    SIGHT_FREE(&source->units);
    SIGHT_FREE(&source->unit_ranges.list);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX
static void index_functions(struct sight_ranges *functions, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &die, dwarf_dieoffset(&die));
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            index_functions(functions, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static bool find_function(struct sight_source *source, struct sight_source_unit *unit, uint64_t address,
                          Dwarf_Die *function)
{
    if (!unit->indexed) {
        index_functions(&unit->functions, &unit->die, 0);
        sight_ranges_sort(&unit->functions);
        unit->indexed = true;
    }
    const struct sight_range *range = sight_ranges_find(&unit->functions, address);
    return range && dwarf_offdie(source->dwarf, range->value, function);
}

// Moves `scope` to its child that holds the address.
static bool descend(Dwarf_Die *scope, uint64_t address)
{
    if (dwarf_child(scope, scope) != 0)
        return false;
    do {
        int tag = dwarf_tag(scope);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(scope, address) > 0)
            return true;
    } while (dwarf_siblingof(scope, scope) == 0);
    return false;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) == 0 ? number : 0;
}

static struct sight_place place_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    // In C a linkage name is only an alias, such as glibc's __GI_ ones.
    bool mangled = symbol && symbol[0] == '_' && symbol[1] == 'Z';
    return (struct sight_place){ .symbol = mangled ? symbol : dwarf_diename(function),
                                 .first_line = (uint32_t)number_of(function, DW_AT_decl_line) };
}

static void locate_call(struct sight_place *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    if (!dwarf_hasattr(inlined, DW_AT_call_file) || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    caller->file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
    caller->line = (uint32_t)number_of(inlined, DW_AT_call_line);
}

size_t sight_source_places(struct sight_source *source, uint64_t address,
                           struct sight_place places[SIGHT_PLACES_MAX])
{
    size_t count = 1;
    places[0] = (struct sight_place){ 0 };
    const struct sight_range *range = sight_ranges_find(&source->unit_ranges, address);
    if (!range)
        return count;
    struct sight_source_unit *unit = &source->units.items[range->value];
    Dwarf_Die scope;
    if (find_function(source, unit, address, &scope)) {
        places[0] = place_of(&scope);
        for (int depth = 0; depth < NESTING_MAX && descend(&scope, address); depth++) {
            if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
                continue;
            locate_call(&places[count - 1], &unit->die, &scope);
            if (count == SIGHT_PLACES_MAX)
                return count;
            places[count++] = place_of(&scope);
        }
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        places[count - 1].file = dwarf_linesrc(row, NULL, NULL);
        places[count - 1].line = (uint32_t)SIGHT_MAX(line, 0);
    }
    return count;
}
