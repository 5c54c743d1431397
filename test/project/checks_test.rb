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

  def test_objects_may_not_use_each_other_in_a_circle
    compile("top", "int middle(void); int top(void) { return middle(); }")
    compile("middle", "int bottom(void); int middle(void) { return bottom(); }")
    compile("bottom", "int bottom(void) { return 0; }")
    assert tool("check_circles", "top.o", "middle.o", "bottom.o").status.success?
    compile("bottom", "int top(void); int (*table[])(void) = { top }; int bottom(void) { return table[0](); }")
    assert_fails "bottom.o -> top.o: top", tool("check_circles", "top.o", "middle.o", "bottom.o")
    assert_fails "no objects", tool("check_circles")
  end

  def test_a_folder_may_not_be_crowded
    20.times { |i| %w[a a/b].each { write_file("src/#{_1}/#{i}.c", "") } }
    assert tool("check_folders", "src").status.success?
    5.times { write_file("src/a/b/more#{_1}.c", "") }
    assert_fails "src/a/b has 25 C files", tool("check_folders", "src")
    assert_fails "no C files", tool("check_folders", "elsewhere")
  end

  def test_a_library_that_is_too_old_counts_as_absent
    skip "jansson is not installed" unless libraries_found("new").include?("jansson")
    write_file("old/jansson.h", "#include_next <jansson.h>\n#undef JSON_ALLOW_NUL")
    refute_includes libraries_found("old"), "jansson"
    write_file("unlinkable/jansson.h", "#define json_string_length json_from_a_later_release\n#include_next <jansson.h>")
    refute_includes libraries_found("unlinkable"), "jansson"
  end

  def test_the_runner_fails_with_any_file
    write_file("good_test.rb", "exit 0")
    assert tool("run_tests", ".").status.success?
    write_file("bad_test.rb", "exit 1")
    assert_fails "bad_test.rb", tool("run_tests", ".")
  end

  def test_in_ci_the_runner_fails_with_a_skip_that_is_not_listed
    strict = {env: {"RBSIGHT_STRICT_SKIPS" => "1"}}
    write_skipping_test("M:N threads came in Ruby 3.3")
    assert tool("run_tests", ".", **strict).status.success?
    write_skipping_test("M:N threads came in Ruby 3.3; and Ruby 3.3.6 is not installed")
    assert tool("run_tests", ".").status.success?
    assert_fails "expected_skips.rb: Ruby 3.3.6 is not installed", tool("run_tests", ".", **strict)
  end

  private

  def write_skipping_test(reason)
    write_file("a_test.rb", "require 'minitest/autorun'\nclass A < Minitest::Test; def test_it = skip(#{reason.inspect}); end")
  end

  def tool(name, *arguments, **options) = capture(RUBY, File.join(ROOT, "tools/#{name}.rb"), *arguments, **options)

  def libraries_found(name)
    header = path("#{name}/generated/libraries.h")
    capture!("make", "-C", ROOT, "BUILD=#{path(name)}", "CPPFLAGS=-I#{path(name)}", "WITHOUT=elfutils libcurl", header)
    File.read(header)
  end

  def compile(name, source) = capture!("cc", "-c", write_file("#{name}.c", source))

  def assert_fails(fault, result)
    refute result.status.success?
    assert_includes result.out + result.err, fault
  end
end
