# frozen_string_literal: true

require_relative "../test_helper"

# CI's own checks must be able to fail.
class ChecksTest < RbsightTest
  def test_includes_must_point_down
    write_file("src/base/error.h", "")
    write_file("src/vm/vm.h", '#include "base/error.h"')
    assert tool("check_includes", dir).status.success?
    {'#include "vm/vm.h"' => "may not depend on vm", "#include <ruby.h>" => "Ruby's headers", '#include "../vm/vm.h"' => ".."}.each do |line, fault|
      write_file("src/export/some.c", line)
      assert_fails fault, tool("check_includes", dir)
    end
  end

  def test_signal_code_may_call_only_what_is_safe
    compile("rest", "int count; void helper(void) {}")
    compile("good.signal", "#include <unistd.h>\nextern int count; void note(void) { count = getpid(); }")
    compile("bad.signal", "#include <stdlib.h>\nvoid helper(void); void *grab(void) { helper(); return malloc(1); }")
    assert tool("check_signal_code", "rest.o", "good.signal.o").status.success?
    %w[malloc helper].each { assert_fails "uses #{_1}", tool("check_signal_code", "rest.o", "bad.signal.o") }
    assert_fails "no *.signal.o", tool("check_signal_code", "rest.o")
  end

  def test_the_runner_fails_with_any_file
    write_file("good_test.rb", "exit 0")
    assert tool("run_tests", ".").status.success?
    write_file("bad_test.rb", "exit 1")
    assert_fails "bad_test.rb", tool("run_tests", ".")
  end

  private

  def tool(name, *arguments) = capture(RUBY, File.join(ROOT, "tools/#{name}.rb"), *arguments)

  def compile(name, source) = capture!("cc", "-c", write_file("#{name}.c", source))

  def assert_fails(fault, result)
    refute result.status.success?
    assert_includes result.out + result.err, fault
  end
end
