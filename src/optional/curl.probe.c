// Compiles where libcurl has the newest of what src/push uses. The library itself is loaded at run time.
#include <curl/curl.h>

int main(void)
{
    return CURLINFO_RETRY_AFTER + sizeof &curl_multi_poll;
}
