// Links where a library can be loaded at run time, as src/push loads libcurl. It is never run.
#include <dlfcn.h>

int main(void)
{
    return !dlopen("", RTLD_NOW);
}
