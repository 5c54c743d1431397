#include "base/text.h"

size_t sight_text_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t lowest[] = { 0, 1, 0x80, 0x800, 0x10000 };
    const uint8_t *bytes = (const uint8_t *)text;
    size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xc0 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (!size || bytes[0] >= 0xf8)
        return 0;
    uint32_t code = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    *code_point = code;
    return code >= lowest[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

// Appends the escape for a character and returns true, or leaves it to be copied.
typedef bool escaper(struct sight_buffer *out, uint32_t code);

// Whether every escaper copies it.
static bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '&' && byte != '\'' && byte != '<' &&
           byte != '>' && byte != '\\';
}

static void escape(struct sight_buffer *out, const char *text, escaper *escape_character,
                   const char *backslash)
{
    for (;;) {
        const char *plain = text;
        while (is_plain(*text))
            text++;
        sight_buffer_append(out, plain, (size_t)(text - plain));
        if (!*text)
            return;
        uint32_t code;
        size_t size = sight_text_decode(text, &code);
        if (!size)
            sight_buffer_printf(out, "%sx%02X", backslash, (uint8_t)*text++);
        else if (!escape_character || !escape_character(out, code))
            sight_buffer_append(out, text, size);
        text += size;
    }
}

// Besides C0 and C1: what breaks lines or turns text around, and the two that XML forbids.
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static bool escape_control(struct sight_buffer *out, uint32_t code)
{
    if (!is_control(code))
        return false;
    if (code == '\n')
        sight_buffer_text(out, "\\n");
    else
        sight_buffer_printf(out, code < 0x80 ? "\\x%02X" : "\\u%04X", code);
    return true;
}

static bool escape_json(struct sight_buffer *out, uint32_t code)
{
    if (code == '"' || code == '\\')
        sight_buffer_printf(out, "\\%c", (char)code);
    else if (is_control(code) || code == '<')
        sight_buffer_printf(out, "\\u%04x", code);
    else
        return false;
    return true;
}

static bool escape_xml(struct sight_buffer *out, uint32_t code)
{
    static const char *const entities[] = {
        ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;"
    };
    if (code > '>' || !entities[code])
        return escape_control(out, code);
    sight_buffer_text(out, entities[code]);
    return true;
}

void sight_text_utf8(struct sight_buffer *out, const char *text)
{
    escape(out, text, NULL, "\\");
}

void sight_text_printable(struct sight_buffer *out, const char *text)
{
    escape(out, text, escape_control, "\\");
}

void sight_text_json(struct sight_buffer *out, const char *text)
{
    sight_buffer_byte(out, '"');
    escape(out, text, escape_json, "\\\\");
    sight_buffer_byte(out, '"');
}

void sight_text_xml(struct sight_buffer *out, const char *text)
{
    escape(out, text, escape_xml, "\\");
}
