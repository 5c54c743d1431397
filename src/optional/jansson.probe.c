// Links where jansson has the newest of what src/import uses. It is never run.
#include <jansson.h>

int main(void)
{
    return (int)json_string_length(json_loadb("", 0, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL));
}
