# frozen_string_literal: true

# Fails if the portable build needs anything that macOS or a BSD may lack: a function that portable_symbols.txt does
# not list, a system header that is not listed here, or one of Linux's own constants. Takes object files.

require "open3"

ROOT = File.expand_path("..", __dir__)
SYMBOLS = File.readlines(File.join(__dir__, "portable_symbols.txt")).grep_v(/\A#/).flat_map(&:split).freeze
HEADERS = %w[
  arpa/inet assert ctype dirent dlfcn errno fcntl float fnmatch grp inttypes libgen limits math netinet/in poll pthread pwd
  sched setjmp signal spawn stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings sys/file sys/ioctl
  sys/mman sys/random sys/resource sys/socket sys/stat sys/time sys/types sys/uio sys/utsname sys/wait termios time unistd
  jansson ruby yajl/yajl_parse
].map { "#{_1}.h" }.freeze
LINUX_WORDS = %r{
  \b(O_(PATH|TMPFILE|DIRECT|NOATIME)|AT_EMPTY_PATH|SOCK_(CLOEXEC|NONBLOCK)|MAP_(NORESERVE|POPULATE)|MADV_\w*HUGEPAGE|
  RUSAGE_THREAD|CLOCK_(BOOTTIME|\w+_COARSE)|F_OFD_\w+|F_[GS]ETPIPE_SZ|POLLRDHUP|SIGRTM\w+|__W(ALL|CLONE)|st_[ac]tim|
  si_timerid|\w+_NP|[bl]e\d\dtoh|hto[bl]e\d\d|__BYTE_ORDER)\b|"/(proc|sys)/
}x

def source_of(object)
  File.read(object.sub(/\.o\z/, ".d")).gsub("\\\n", " ").lines.first.split.drop(1).grep(%r{\A(src|ext)/})
end

def symbols(objects, option)
  listing, status = Open3.capture2("nm", "--extern-only", "--portability", "--print-file-name", option, *objects)
  abort "nm cannot read the objects" unless status.success?
  listing.lines.map { _1.split.first(2) }
end

objects = ARGV
abort "usage: #{$PROGRAM_NAME} OBJECT..." if objects.empty?

known = symbols(objects, "--defined-only").map(&:last) + SYMBOLS
faults = symbols(objects, "--undefined-only").filter_map do |object, name|
  "#{object} uses #{name}" unless known.include?(name) || name.match?(/\A(rb|ruby|rbimpl|json|yajl)_|\A__aarch64_/)
end
objects.flat_map { source_of(_1) }.uniq.each do |source|
  code = File.read(File.join(ROOT, source)).gsub(%r{(^| )// .*}, "")
  faults += (code.scan(/^#include <(.*)>/).flatten.grep_v(%r{\Aruby/}) - HEADERS).map { "#{source}: includes <#{_1}>" }
  faults << "#{source}: has #{code[LINUX_WORDS]}" if code.match?(LINUX_WORDS)
end
abort [*faults, "Move what needs Linux to a *_linux.c, beside a *_portable.c. If macOS and the BSDs have it too, list it."].join("\n") if faults.any?
