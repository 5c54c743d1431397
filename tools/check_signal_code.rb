# frozen_string_literal: true

# Fails if signal handlers can call anything that is not known to be safe there. Takes object files: those named
# *.signal.o may call only each other and the list below. They may use the variables of the rest.

require "open3"

# Bare system calls, pure functions, and three of Ruby's that only read a word.
SAFE = %w[
  _GLOBAL_OFFSET_TABLE_ __errno_location __stack_chk_fail __stack_chk_guard
  clock_gettime clone getpid getrusage gettid process_vm_readv sigaction syscall
  memcmp memcpy memmove memset
  rb_during_gc rb_errno_ptr rb_gc_count
].freeze
# What compilers turn atomics and fortified copies into.
SAFE_PATTERN = /\A(__aarch64_(cas|swp|ld)|__mem(cpy|move|set)_chk\z)/

# A hash from each global symbol to nm's letter for its kind.
def symbols(object)
  listing, status = Open3.capture2("nm", "--extern-only", "--portability", object)
  abort "nm cannot read #{object}" unless status.success?
  listing.lines.to_h { _1.split.first(2) }
end

def names(objects, kinds) = objects.flat_map { |object| symbols(object).select { |_, kind| kinds.include?(kind) }.keys }

handlers = ARGV.grep(/\.signal\.o\z/)
abort "There is no *.signal.o among the objects" if handlers.empty?

allowed = SAFE + names(handlers, "TW") + names(ARGV, "BCDGRSV")
faults = handlers.flat_map do |object|
  (names([object], "Uw") - allowed).grep_v(SAFE_PATTERN).map { "#{object} uses #{_1}, which is not known to be safe in a signal handler" }
end
abort faults.join("\n") if faults.any?
