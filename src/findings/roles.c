#include "findings/roles.h"

#include <string.h>

#define SEQUENCES "Array Enumerable"
#define COLLECTIONS "Array Enumerable Enumerator Enumerator::Lazy Hash Integer Numeric Range Set"
#define DOES(role) SIGHT_DOES_##role

// Both lists are of words, in which a final * stands for any ending. A method that begins with - is left out.
static const struct {
    uint32_t roles;
    const char *owners, *methods;
} known[] = {
    { DOES(ITERATE), COLLECTIONS, "-[] -delete -dig -fetch -next -peek *" },
    { DOES(ITERATE), "Enumerator::ArithmeticSequence", "each" },
    { DOES(ITERATE), "*", "each each_* foreach find_each find_in_batches in_batches" },
    { DOES(ITERATE), "String", "gsub gsub! scan" },
    { DOES(COUNT), "Integer Numeric Range", "times upto downto step each" },
    { DOES(BATCH), "*", "in_batches find_in_batches each_slice in_groups_of" },
    { DOES(BATCH), "Integer Numeric Range", "step" },
    { DOES(SEARCH), SEQUENCES,
      "include? member? index find_index rindex find detect any? none? one? assoc rassoc delete" },
    { DOES(SEARCH), "Hash", "key value? has_value? rassoc" },
    { DOES(SCAN), SEQUENCES " Hash",
      "select filter find_all reject reject! select! delete_if count min max min_by max_by sort sort! "
      "sort_by "
      "sort_by! uniq uniq! flatten" },
    { DOES(SCAN), "Array", "- & | intersect? difference intersection union" },
    { DOES(SCAN), "String", "index include? lines" },
    { DOES(COPY), "Array", "+ insert delete_at slice! unshift prepend" },
    { DOES(COPY), "String", "+ insert prepend slice!" },
    { DOES(COPY), "Hash", "merge keys values invert" },
    { DOES(COPY), "Set", "+ | union initialize_dup" },
    { DOES(COMPARE), "*",
      "== != === eql? equal? <=> < > <= >= [] fetch hash casecmp? start_with? cover? between?" },
    { DOES(MATCH), "Regexp", "match match? =~ === ~" },
    { DOES(MATCH), "String Symbol", "match match? =~" },
    { DOES(BUILD_REGEXP), "Regexp", "new compile union initialize escape quote" },
    { DOES(DEFINE), "Kernel", "extend define_singleton_method singleton_class" },
    { DOES(DEFINE), "Module",
      "initialize include prepend define_method remove_method undef_method alias_method attr_* const_set "
      "const_added "
      "remove_const class_eval module_eval class_exec refine" },
    { DOES(DEFINE), "BasicObject", "instance_eval singleton_method_added" },
    { DOES(DEFINE), "Class", "initialize" },
    { DOES(DEFINE), "Struct", "new" },
    { DOES(DEFINE), "Data", "define" },
    { DOES(DEFINE), "OpenStruct", "new_ostruct_member!" },
    { DOES(BACKTRACE), "Exception NameError", "*" },
    { DOES(BACKTRACE), "Kernel", "raise fail" },
    { DOES(REQUIRE), "Kernel", "require require_relative" },
    { DOES(WRITE), "IO BasicSocket UDPSocket OpenSSL::Buffering OpenSSL::SSL::SSLSocket",
      "write write_nonblock syswrite puts print << send sendmsg flush" },
    { DOES(CONNECT), "TCPSocket UNIXSocket SQLite3::Database", "initialize" },
    { DOES(CONNECT), "Socket Addrinfo IPSocket OpenSSL::SSL::SSLSocket",
      "tcp unix connect connect_* getaddrinfo getaddress" },
    { DOES(CONNECT), "Resolv Resolv::DNS", "getaddress getaddresses" },
    { DOES(CONNECT), "Net::HTTP Net::SMTP Net::FTP Mysql2::Client RedisClient Excon::Socket",
      "connect do_start" },
    { DOES(CONNECT), "PG::Connection", "new connect_to_hosts" },
    { DOES(CONNECT), "Trilogy", "_connect" },
    { DOES(CONNECT), "Redis::Client", "establish_connection" },
    { DOES(ACCEPT), "TCPServer UNIXServer Socket OpenSSL::SSL::SSLServer", "accept accept_* sysaccept" },
    { DOES(SPAWN), "Kernel Process", "system ` spawn" },
    { DOES(SPAWN), "IO", "popen" },
    { DOES(SPAWN), "Open3", "*" },
    { DOES(REAP), "Process Process::Status", "wait wait2 waitpid waitpid2" },
    { DOES(CALL_OUT),
      "Net::* OpenURI* Resolv* DRb::DRbObject Faraday* Excon* HTTP::* HTTPX* HTTPClient* Ethon* Curl* "
      "GRPC::ClientStub Seahorse* PG::* Mysql2::* Trilogy* Mongo::* Dalli::* Redis*",
      "*" },
    { DOES(SUBSCRIBE), "Redis* PG::* Net::IMAP",
      "blpop brpop blmove brpoplpush bzpop* xread* blocking_call* subscribe psubscribe next_event "
      "wait_for_notify idle" },
    { DOES(LEND),
      "ConnectionPool* ActiveRecord::ConnectionAdapters::ConnectionPool* Sequel::ThreadedConnectionPool "
      "Sequel::TimedQueueConnectionPool Sequel::Sharded* Concurrent::Semaphore Concurrent::MutexSemaphore "
      "Mongo::Server::ConnectionPool",
      "*" },
    { DOES(HAND_OVER),
      "Concurrent::Ruby* Concurrent::Promise* Concurrent::Future Concurrent::Event "
      "Concurrent::MutexCountDownLatch "
      "Concurrent::CyclicBarrier Concurrent::Concern::Obligation Puma::ThreadPool Parallel* Timeout*",
      "*" },
};

static bool is_listed(const char *list, const char *text, size_t size)
{
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        bool excluded = length > 1 && *list == '-';
        bool prefix = list[length - 1] == '*';
        size_t wanted = length - excluded - prefix;
        if ((prefix ? size >= wanted : size == wanted) && memcmp(text, list + excluded, wanted) == 0)
            return !excluded;
    }
    return false;
}

static uint32_t roles_of(const char *name)
{
    size_t owner_size = strcspn(name, "#.");
    if (!name[owner_size])
        return 0;
    const char *method = name + owner_size + 1;
    uint32_t roles = 0;
    for (size_t i = 0; i < SIGHT_COUNT(known); i++) {
        if (is_listed(known[i].owners, name, owner_size) &&
            is_listed(known[i].methods, method, strlen(method)))
            roles |= known[i].roles;
    }
    return roles;
}

uint32_t sight_roles_of(const struct sight_view *view, sight_id function)
{
    const struct sight_function_facts *facts = &view->code.functions[function];
    bool known_code = facts->owner != SIGHT_OWNER_APPLICATION && facts->owner != SIGHT_OWNER_NATIVE;
    return known_code && !facts->block ? roles_of(sight_string(&view->profile->catalog, facts->plain)) : 0;
}

uint32_t *sight_find_roles(const struct sight_view *view)
{
    sight_id last = view->profile->catalog.functions.last;
    uint32_t *roles = calloc((size_t)last + 1, sizeof *roles);
    for (sight_id id = 1; roles && id <= last; id++)
        roles[id] = sight_roles_of(view, id);
    return roles;
}
