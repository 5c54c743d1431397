# frozen_string_literal: true

require_relative "../test_helper"

# Each test builds the whole gem, so these go without optimisation and optional libraries.
class GemTest < RbsightTest
  BUILD = {"WITHOUT" => "elfutils libbpf libcurl jansson yajl", "CFLAGS" => "-O0"}.freeze
  BUSY = "def busy = 2_000_000.times { _1 * 2 }; stop = Process.times.utime + 0.5; busy until Process.times.utime > stop"
  GEM = ["-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--"].freeze
  BUNDLE = [RUBY, "-e", 'load Gem.activate_bin_path("bundler", "bundle")'].freeze

  def test_an_installed_gem_works_from_a_path_with_spaces_and_after_a_move
    install(RUBY, "my gems")
    assert_profiles [RUBY, path("my gems/bin/rbsight")], [RUBY], gems("my gems")
    File.rename(path("my gems"), path("moved"))
    command = [RUBY, path("moved/bin/rbsight")]
    write_file("Gemfile", "")
    assert_profiles command, [*BUNDLE, "exec", RUBY], gems("moved")

    version = capture!(RUBY, "-rrbsight", "-e", "print Rbsight::VERSION if Rbsight.available?", env: gems("moved")).out
    assert_equal "rbsight #{version}\n", capture!(*command, "--version", env: gems("moved")).out
    assert_includes capture(*command, "record", "--", "true", env: gems("moved")).err, "libdw-dev"
    assert_match(/`--native` needs\nInstall libdw-dev.*\n\z/, capture(*command, "run", "--native", "--", "true", env: gems("moved")).err)
    assert_match(/^no +push .*\n.*libcurl4/, capture!(*command, "doctor", env: gems("moved")).out)
  end

  def test_it_installs_on_a_prebuilt_ruby_and_leaves_other_abis_alone
    ruby = other_ruby("4.0.6")
    other = other_ruby("3.3.6")
    install(ruby, "gems")
    command = [ruby, path("gems/bin/rbsight")]
    assert_profiles command, [ruby], gems("gems")
    result = capture!(*command, "run", "-q", "--", ruby, "-e", 'system(ARGV[0], "-e", "print :ran")', other, env: gems("gems"))
    assert_equal "ran", result.out
    assert_match(/\Arbsight: process \d+ runs unprofiled: the extension was not built for Ruby 3.3.6.*\n\z/, result.err)
  end

  def test_a_gemfile_can_take_it_from_git
    commit_a_copy("repository")
    write_file("Gemfile", "gem \"rbsight\", git: #{path("repository").dump}")
    env = {"BUNDLE_PATH" => path("bundle"), "BUNDLE_USER_HOME" => path("home")}
    capture!(*BUNDLE, "install", env: env.merge(BUILD), timeout: 600)
    program = [*BUNDLE, "exec", RUBY, "-e", "require %(rbsight)"]
    assert_profiles [*BUNDLE, "exec", "rbsight"], program, env
    assert_profiles [RBSIGHT], program, env
  end

  def test_elsewhere_it_installs_without_building
    posing = 'Object.send(:remove_const, :RUBY_PLATFORM); RUBY_PLATFORM = "x64-mingw-ucrt"; load ARGV[0]'
    capture!(RUBY, "-e", posing, File.join(ROOT, "ext/rbsight/extconf.rb"))
    capture!("make", "all", "install")
    assert_equal ["Makefile"], Dir.children(dir)
  end

  private

  def gems(home) = {"GEM_HOME" => path(home)}

  def install(ruby, home)
    capture!(RUBY, *GEM, "build", "-C", ROOT, "rbsight.gemspec", "--output", path("rbsight.gem"))
    capture!(ruby, *GEM, "install", "--local", "--no-document", "--install-dir", path(home), "--bindir", path("#{home}/bin"),
      "rbsight.gem", env: BUILD, timeout: 600)
  end

  def commit_a_copy(name)
    ["rbsight.gemspec", *Gem::Specification.load(File.join(ROOT, "rbsight.gemspec")).files].each do |file|
      File.chmod(File.stat(File.join(ROOT, file)).mode, write_file("#{name}/#{file}", File.binread(File.join(ROOT, file))))
    end
    [%w[init], %w[add .], %w[-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -m Copy]].each do |arguments|
      capture!("git", "-C", name, *arguments)
    end
  end

  def assert_profiles(command, program, env)
    result = capture!(*command, "run", "-o", "a.rbsight", "--", *program, "-e", BUSY, env:)
    assert_includes result.err, "Object#busy"
    refute_match(/unprofiled|warning/, result.err)
  end
end
