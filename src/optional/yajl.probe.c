// Links where yajl is of version 2. It is never run.
#include <yajl/yajl_parse.h>

int main(void)
{
    return yajl_config(yajl_alloc(NULL, NULL, NULL), yajl_allow_multiple_values, 1);
}
