// What is kept of command lines and titles.
#include "os/title.h"

#include "check.h"

// In `line`, "|" stands for the NUL between arguments.
static const char *kept(const char *line)
{
    static char name[64];
    char words[256];
    size_t size = strlen(line);
    for (size_t i = 0; i < size; i++)
        words[i] = (char)(line[i] == '|' ? '\0' : line[i]);
    sight_title_without_arguments(words, size, name, sizeof name);
    return name;
}

TEST(ruby_keeps_its_script)
{
    CHECK_TEXT("ruby bin/rails", kept("ruby|bin/rails|runner|secret|"));
    CHECK_TEXT("/my ruby/ruby3.1 my app.rb",
               kept("/my ruby/ruby3.1|-wI|secret|-rsecret|--enable|jit|my app.rb|secret|"));
    CHECK_TEXT("ruby a.rb", kept("ruby|-Ku|-W:no-deprecated|--yjit|--|a.rb|-secret|"));
    CHECK_TEXT("ruby -e", kept("ruby|-W0|-ne|secret|secret|"));
    CHECK_TEXT("ruby -e", kept("ruby|-esecret|"));
    CHECK_TEXT("ruby -e", kept("ruby|-e||secret|"));
    CHECK_TEXT("ruby -", kept("ruby|-|secret|"));
    CHECK_TEXT("ruby", kept("ruby --token secret"));
    CHECK_TEXT("ruby bin/bundle exec rake", kept("ruby|bin/bundle|exec|rake|secret|"));
    CHECK_TEXT("ruby bin/bundle", kept("ruby|bin/bundle|config|secret|"));
    CHECK_TEXT("ruby a.rb", kept("ruby -I lib a.rb secret "));
}

TEST(other_programs_keep_their_name)
{
    CHECK_TEXT("sh", kept("sh|-c|secret|"));
    CHECK_TEXT("/app/bin/rake", kept("/app/bin/rake user:password[secret]     ||"));
    CHECK_TEXT("https", kept("https://user:secret@host/"));
    CHECK_TEXT("?", kept("[secret]"));
    CHECK_TEXT("", kept("  ||"));
}

TEST(servers_keep_their_role)
{
    CHECK_TEXT("puma", kept("puma 6.4.2 (ssl://0.0.0.0:443?key_password=secret) [app]"));
    CHECK_TEXT("puma: cluster worker 12", kept("puma: cluster worker 12: 4711 [app]||"));
    CHECK_TEXT("unicorn worker[3]", kept("unicorn worker[3] -c secret"));
    CHECK_TEXT("pitchfork worker[0]", kept("pitchfork (gen:1) worker[0] - processing: /secret"));
    CHECK_TEXT("Passenger RubyApp", kept("Passenger RubyApp: /secret (production)"));
    CHECK_TEXT("sidekiq", kept("sidekiq 7.3.9 secret [0 of 5 busy]"));
    CHECK_TEXT("resque-2.6.0:", kept("resque-2.6.0: Processing secret"));
    CHECK_TEXT("solid-queue-worker", kept("solid-queue-worker(1.2.1): waiting for jobs in secret"));
}
