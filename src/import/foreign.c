// Tells other tools' formats apart by their contents, and reads text however it was saved.
#include "import/import.h"

#include "base/buffer.h"

static uint32_t take_utf16(struct sight_cursor *text, bool big_endian)
{
    uint16_t unit = (uint16_t)sight_cursor_fixed(text, 2);
    return big_endian ? __builtin_bswap16(unit) : unit;
}

// PowerShell's `>` writes UTF-16.
static void convert_utf16(struct sight_cursor text, bool big_endian, struct sight_buffer *out)
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    while (text.left) {
        uint32_t code = take_utf16(&text, big_endian);
        if (code >= 0xd800 && code < 0xdc00)
            code = 0x10000 + ((code & 0x3ff) << 10 | (take_utf16(&text, big_endian) & 0x3ff));
        int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        sight_buffer_byte(out, (uint8_t)(leads[tail] | code >> (6 * tail)));
        while (tail--)
            sight_buffer_byte(out, 0x80 | (code >> (6 * tail) & 0x3f));
    }
}

static bool fits_in_tree(struct sight_cursor bytes, struct sight_error *err)
{
    return bytes.left <= SIGHT_INPUT_DOCUMENT_MAX ||
           sight_fail(err, SIGHT_INVALID, "it is larger than the limit of %d MiB for JSON and Marshal data",
                      SIGHT_INPUT_DOCUMENT_MAX >> 20) ||
           sight_advise(err, "Have the tool write pprof or collapsed stacks.");
}

static struct sight_cursor without_leading_blanks(struct sight_cursor text)
{
    sight_cursor_take(&text, sight_cursor_starts_with(text, "\xef\xbb\xbf") ? 3 : 0);
    while (text.left && *text.at && strchr(" \t\r\n", *text.at))
        sight_cursor_take(&text, 1);
    return text;
}

static bool is_json(struct sight_cursor text)
{
    text = without_leading_blanks(text);
    return sight_cursor_fixed(&text, 1) == '{' &&
           sight_cursor_starts_with(without_leading_blanks(text), "\"");
}

static bool read_text(const struct sight_import *import, struct sight_cursor text, struct sight_error *err)
{
    if (!is_json(text))
        return sight_collapsed_read(import, text, err);
    return fits_in_tree(text, err) && sight_json_document_read(import, without_leading_blanks(text), err);
}

bool sight_foreign_read(const struct sight_import *import, struct sight_cursor bytes, struct sight_error *err)
{
    if (sight_cursor_starts_with(bytes, SIGHT_MARSHAL_MAGIC))
        return fits_in_tree(bytes, err) && sight_marshal_document_read(import, bytes, err);
    if (!is_json(bytes) && sight_pprof_recognize(bytes))
        return sight_pprof_read(import, bytes, err);
    bool big_endian = sight_cursor_starts_with(bytes, "\xfe\xff");
    if (!big_endian && !sight_cursor_starts_with(bytes, "\xff\xfe"))
        return read_text(import, bytes, err);
    struct sight_buffer utf8 = { 0 };
    convert_utf16(bytes, big_endian, &utf8);
    const char *text = sight_buffer_string(&utf8);
    bool done =
        utf8.failed ? sight_fail_memory(err) : read_text(import, sight_cursor_over(text, utf8.size), err);
    sight_buffer_deinit(&utf8);
    return done;
}
