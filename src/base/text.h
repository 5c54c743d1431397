// Text from users and targets may be in any encoding, and may hold anything. These keep it text.
#pragma once

#include "base/buffer.h"

// The size of the valid UTF-8 character at `text`, with its code point; 0 for an invalid byte or the end.
size_t sight_text_decode(const char *text, uint32_t *code_point);
// Appends valid UTF-8. An invalid byte becomes \xNN, as in Ruby's String#inspect.
void sight_text_utf8(struct sight_buffer *out, const char *text);
// The same, and control characters are spelt out too: safe on a terminal, in a line, and (once escaped) in
// XML.
void sight_text_printable(struct sight_buffer *out, const char *text);
// Appends a quoted JSON string that is also safe inside an HTML <script>.
void sight_text_json(struct sight_buffer *out, const char *text);
// Appends printable text with the markup characters of XML and HTML escaped.
void sight_text_xml(struct sight_buffer *out, const char *text);
