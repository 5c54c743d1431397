// Words, Strings, Arrays and Symbols.
#include "vm/reader.h"

enum {
    IMEMO_KIND_MASK = 15,
    WITNESSED_TAIL = 64, // of a String: paths differ at their ends
    // symbol.c: a counter, a hash, and an Array of Arrays that hold a name and a Symbol for each serial
    // number.
    SYMBOL_ARRAYS = 16,
    SYMBOLS_PER_ARRAY = 512,
    WORDS_PER_SYMBOL = 2,
};

bool sight_vm_read(struct sight_vm *vm, sight_addr address, void *into, size_t size)
{
    return address >= 4096 && sight_memory_read(vm->memory, address, into, size);
}

uint64_t sight_vm_word(struct sight_vm *vm, sight_addr base, sight_offset offset)
{
    uint64_t word;
    return base && offset != SIGHT_ABSENT && sight_vm_read(vm, base + offset, &word, sizeof word) ? word : 0;
}

uint8_t *sight_vm_scratch(struct sight_vm *vm, size_t size)
{
    if (vm->bytes.failed)
        sight_buffer_deinit(&vm->bytes);
    vm->bytes.size = 0;
    return sight_buffer_room(&vm->bytes, size + 1);
}

void sight_vm_witness(struct sight_vm *vm, sight_addr address, const void *bytes, size_t size)
{
    if (vm->witnessing)
        vm->witnessing =
            SIGHT_PUSH(&vm->witnesses, (struct sight_witness){ address, sight_hash(bytes, size), size });
}

bool sight_vm_read_object(struct sight_vm *vm, sight_addr object, int32_t type, uint8_t *slot)
{
    return sight_is_pointer(object) && sight_vm_read(vm, object, slot, SIGHT_SLOT) &&
           (slot[0] & vm->layout.type.mask) == type;
}

int32_t sight_vm_imemo_kind(const struct sight_vm *vm, const uint8_t *slot)
{
    return (int32_t)(sight_word_at(slot, 0) >> vm->layout.imemo.shift & IMEMO_KIND_MASK);
}

bool sight_vm_append_string(struct sight_vm *vm, sight_addr string, struct sight_buffer *out)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    if (!sight_vm_read_object(vm, string, layout->type.string, slot))
        return false;
    uint32_t flags = sight_int_at(slot, 0);
    bool embedded = !(flags & (uint32_t)layout->string.on_heap);
    sight_addr text =
        embedded ? string + layout->string.embedded : sight_word_at(slot, layout->string.pointer);
    uint64_t length = sight_word_at(slot, layout->string.length);
    if (embedded && layout->string.embedded == layout->string.length)
        length = (flags & (uint32_t)layout->string.length_mask) >> layout->string.length_shift;
    if (length >> 40)
        return false;

    // With the terminator, so that a longer String in the same place is a different witness.
    size_t size = SIGHT_MIN(length, (uint64_t)SIGHT_STRING_MAX) + 1;
    uint8_t *room = sight_buffer_room(out, size);
    if (!room)
        return false;
    if (embedded && layout->string.embedded + size <= sizeof slot)
        memcpy(room, slot + layout->string.embedded, size);
    else if (!sight_vm_read(vm, text, room, size))
        return false;
    size_t skipped = SIGHT_EXCESS(size, (size_t)WITNESSED_TAIL);
    sight_vm_witness(vm, text + skipped, room + skipped, size - skipped);
    out->size += size - 1;
    return true;
}

void sight_vm_cut_text(const char *text, char *out, size_t size)
{
    if (!size)
        return;
    size_t length = strnlen(text, size - 1);
    for (int i = 0; i < 3 && length && (text[length] & 0xc0) == 0x80; i++)
        length--;
    memcpy(out, text, length);
    out[length] = '\0';
}

void sight_vm_copy_string(struct sight_vm *vm, sight_addr string, char *out, size_t size)
{
    vm->name.size = 0;
    bool read = sight_vm_append_string(vm, string, &vm->name);
    sight_vm_cut_text(read ? sight_buffer_string(&vm->name) : "", out, size);
}

sight_addr sight_vm_array_item(struct sight_vm *vm, sight_addr array, uint64_t index)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    if (!sight_vm_read_object(vm, array, layout->type.array, slot))
        return 0;
    uint32_t flags = sight_int_at(slot, 0);
    bool embedded = flags & (uint32_t)layout->array.is_embedded;
    uint64_t length = embedded ? (flags & (uint32_t)layout->array.length_mask) >> layout->array.length_shift
                               : sight_word_at(slot, layout->array.length);
    if (index >= length)
        return 0;
    if (embedded && layout->array.embedded + (index + 1) * SIGHT_WORD <= sizeof slot)
        return sight_word_at(slot + index * SIGHT_WORD, layout->array.embedded);
    sight_addr items = embedded ? array + layout->array.embedded : sight_word_at(slot, layout->array.pointer);
    return sight_vm_word(vm, items + index * SIGHT_WORD, 0);
}

sight_addr sight_vm_data(struct sight_vm *vm, sight_addr object)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    if (!sight_vm_read_object(vm, object, layout->type.data, slot))
        return 0;
    // rtypeddata.h: TYPED_DATA_EMBEDDED moved into the type's pointer when the flag word went.
    bool embedded = layout->data.typed_flag == SIGHT_ABSENT
                        ? sight_word_at(slot, layout->data.type) & 1
                        : sight_word_at(slot, layout->data.typed_flag) == 3;
    return embedded ? object + layout->data.pointer : sight_word_at(slot, layout->data.pointer);
}

// From Ruby 4.1 the outer Array is a C struct of a length and a pointer, and each inner one a darray.h.
static sight_addr symbol_in_buckets(struct sight_vm *vm, sight_addr directory, uint64_t serial)
{
    enum {
        DARRAY_HEADER_WORDS = 2,
        NAME_WORD = 1,
    };
    if (serial / SYMBOLS_PER_ARRAY >= sight_vm_word(vm, directory, 0))
        return 0;
    sight_addr buckets = sight_vm_word(vm, directory, SIGHT_WORD);
    sight_addr bucket =
        sight_vm_data(vm, sight_vm_word(vm, buckets + serial / SYMBOLS_PER_ARRAY * SIGHT_WORD, 0));
    uint64_t word = DARRAY_HEADER_WORDS + serial % SYMBOLS_PER_ARRAY * WORDS_PER_SYMBOL + NAME_WORD;
    return sight_vm_word(vm, bucket, (sight_offset)(word * SIGHT_WORD));
}

static sight_addr symbol_string(struct sight_vm *vm, sight_addr table, uint64_t serial)
{
    sight_addr outer = sight_vm_word(vm, table, SYMBOL_ARRAYS);
    sight_addr array = sight_vm_array_item(vm, outer, serial / SYMBOLS_PER_ARRAY);
    return array ? sight_vm_array_item(vm, array, serial % SYMBOLS_PER_ARRAY * WORDS_PER_SYMBOL)
                 : symbol_in_buckets(vm, sight_vm_data(vm, outer), serial);
}

bool sight_vm_is_symbol_table(struct sight_vm *vm, sight_addr address)
{
    // An operator of one character is its own serial number.
    char name[4];
    sight_vm_copy_string(vm, symbol_string(vm, address, '+'), name, sizeof name);
    return strcmp(name, "+") == 0;
}

const char *sight_vm_symbol(struct sight_vm *vm, uint64_t id)
{
    sight_id known = sight_table_find(&vm->symbols, &id);
    if (known)
        return (const char *)vm->texts.bytes +
               ((struct sight_symbol_row *)sight_table_row(&vm->symbols, known))->text;

    // An ID that names a method or a variable lives for ever, so it needs no witness.
    bool witnessing = vm->witnessing;
    vm->witnessing = false;
    uint64_t serial = id > (uint64_t)vm->layout.id.last_operator ? id >> vm->layout.id.scope_shift : id;
    size_t text = vm->texts.size;
    bool found = sight_vm_append_string(vm, symbol_string(vm, vm->symbol_table, serial), &vm->texts);
    vm->witnessing = witnessing;
    if (found)
        sight_buffer_byte(&vm->texts, 0);
    struct sight_symbol_row *row = found && !vm->texts.failed ? sight_table_upsert(&vm->symbols, &id) : NULL;
    if (!row)
        return NULL;
    row->text = text;
    return (const char *)vm->texts.bytes + text;
}
