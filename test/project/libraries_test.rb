# frozen_string_literal: true

require_relative "../test_helper"

# What one stage of an image builds runs in the next, which lacks the optional libraries.
class LibrariesTest < RbsightTest
  def setup
    super
    %w[libdw.so.1 libelf.so.1 libbpf.so.1 libjansson.so.4 libyajl.so.2 libcurl.so.4 libcurl-gnutls.so.4].each { write_file("unusable/#{_1}", "") }
    @env = {"LD_LIBRARY_PATH" => path("unusable")}
  end

  def test_only_zlib_and_the_c_library_are_linked
    files = [RBSIGHT, *Dir[File.join(ROOT, "build/ruby-#{RUBY_VERSION}/rbsight/*.so")]]
    needed = files.map { |file| capture!("readelf", "--dynamic", file).out.scan(/NEEDED.*\[(.*?)[.-]/).flatten - %w[ld libc libm libdl librt libpthread] }
    assert_equal [["libz"], ["libz"]], needed
  end

  def test_a_program_is_profiled_without_them
    program = "def busy = 2_000_000.times { _1 * 2 }; busy until Process.times.utime > 0.4"
    assert_includes capture!(RBSIGHT, "run", "-o", "a.rbsight", "--", RUBY, "-e", program, env: @env).err, "Object#busy"
  end

  def test_what_needs_one_names_its_package
    skip "built without elfutils" unless rbsight("record", "--help").status.success?
    assert_match(/`record` needs elfutils.*libdw.so.1.*\nInstall libdw1/, capture(RBSIGHT, "record", "--", "true", env: @env).err)
    assert_match(/`--native` needs elfutils/, capture(RBSIGHT, "run", "--native", "--", "true", env: @env).err)
    assert_match(/`native` needs elfutils.*Rbsight::Error/m,
      capture(RUBY, "-I", File.join(ROOT, "lib"), "-rrbsight", "-e", "Rbsight.profile(native: true) { 1 }", env: @env).err)
    assert_equal ["run, Ruby API"], capture!(RBSIGHT, "doctor", env: @env).out.scan(/^ok  (.*?)  /).flatten
  end
end
