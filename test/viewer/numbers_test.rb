# frozen_string_literal: true

require_relative "viewer_helper"

# The page computes its tables again under each filter. test/redmine/diagnosis_test.rb compares them on Redmine too.
class NumbersTest < ViewerTest
  def test_blocks_recursion_threads_and_requests
    write_file("app.rb", <<~RUBY)
      require "rbsight"
      def fib(n) = (n < 2) ? n : fib(n - 1) + fib(n - 2)
      def walk(depth) = [1, 2].each { |_| depth.zero? ? Array.new(300, &:to_s).sort : ping(depth - 1) }
      def ping(depth) = depth.odd? ? walk(depth) : 1.times { walk(depth) }
      def wait = 3.times { IO.select(nil, nil, nil, 0.002) }
      def serve(endpoint) = Rbsight.request(endpoint: endpoint) { [yield, wait] }
      threads = {"fib" => -> { fib(23) }, "walk" => -> { walk(5) }}.map do |name, work|
        Thread.new do
          Thread.current.name = name
          40.times { serve("GET /\#{name}", &work) }
        end
      end
      threads.each(&:join)
    RUBY
    rbsight!("run", "-q", "--alloc", "--rate", "1000", "-o", "a.rbsight", "--", RUBY, "-I", File.join(ROOT, "lib"), "app.rb")
    assert_page_agrees "a.rbsight", at_least: 300
  end

  # It is all library code, so no method of the application answers for any of it.
  def test_rdoc
    rbsight!("run", "-q", "-o", "a.rbsight", "--", RUBY, "-rrdoc/rdoc", "-e", "RDoc::RDoc.new.document(ARGV)", "--", "-q", "-o", "doc", File.join(ROOT, "lib/rbsight/routers"))
    assert_page_agrees "a.rbsight", at_least: 300
  end
end
