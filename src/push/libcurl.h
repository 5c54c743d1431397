// The part of libcurl's binary interface that uploads use. Slim images have the library and not its headers.
#pragma once

#include <stdint.h>

typedef struct curl_easy CURL;
struct curl_slist;

// A constant's range tells its argument: a long, a pointer from 10000, a function from 20000, and an int64_t
// from 30000.
enum curl_option {
    CURLOPT_POST = 47,
    CURLOPT_NOSIGNAL = 99,
    CURLOPT_TIMEOUT_MS = 155,
    CURLOPT_WRITEDATA = 10001,
    CURLOPT_URL = 10002,
    CURLOPT_READDATA = 10009,
    CURLOPT_USERAGENT = 10018,
    CURLOPT_HTTPHEADER = 10023,
    CURLOPT_SSLCERT = 10025,
    CURLOPT_CAINFO = 10065,
    CURLOPT_SSLKEY = 10087,
    CURLOPT_WRITEFUNCTION = 20011,
    CURLOPT_READFUNCTION = 20012,
    CURLOPT_POSTFIELDSIZE_LARGE = 30120,
};

enum curl_info {
    CURLINFO_CONTENT_TYPE = 0x100012,  // a string
    CURLINFO_RESPONSE_CODE = 0x200002, // a long
    CURLINFO_RETRY_AFTER = 0x600039,   // an int64_t
};

enum curl_code {
    CURLE_OK = 0,
    CURLE_OUT_OF_MEMORY = 27,
    CURLE_OPERATION_TIMEDOUT = 28,
    CURLE_PEER_FAILED_VERIFICATION = 60,
};

enum {
    CURL_GLOBAL_DEFAULT = 3,
    CURLVERSION_FIRST = 0,
};

struct curl_version {
    int age;
    const char *version;
};

struct curl_functions {
    enum curl_code (*global_init)(long flags);
    const struct curl_version *(*version_info)(int age);
    CURL *(*easy_init)(void);
    enum curl_code (*easy_setopt)(CURL *easy, enum curl_option option, ...);
    enum curl_code (*easy_getinfo)(CURL *easy, enum curl_info info, ...);
    enum curl_code (*easy_perform)(CURL *easy);
    const char *(*easy_strerror)(enum curl_code code);
    void (*easy_cleanup)(CURL *easy);
    struct curl_slist *(*slist_append)(struct curl_slist *list, const char *line);
    void (*slist_free_all)(struct curl_slist *list);
};
