# frozen_string_literal: true

require_relative "viewer_helper"

# Composes the recordings that faults.test.js reads.
class FaultsTest < ViewerTest
  NOON = Time.utc(2026, 12, 25, 12)
  HOSTILE = "</script><img src=x onerror=alert(1)>"
  TRUNK = Array.new(40) { "Puma::Layer#{_1}#call #{GEMS}/puma-6.4.0/lib/puma.rb:#{_1 + 1}" }.freeze
  SOURCE = <<~RUBY
    TOKEN = "unsampled secret"



    class Cart
      def total
        sum = 0 # #{HOSTILE}
        items.each do |item|
          sum += item.price
        end
        sum
      rescue KeyError
        0
      end

      def cancel = "unsampled method"
    end
  RUBY

  def test_the_page_in_chromium
    needs_browser
    build_scene
    %i[cart recursion lock server gap workers day releases boot].each { send(:"record_#{_1}") }
    rbsight!("run", "-q", "-o", "n_plus_one.rbsight", "--", RUBY, File.join(ROOT, "examples/n_plus_one.rb"), env: {"DURATION" => "1"})
    assert_page_tests "faults.test.js", env: {"TZ" => "Asia/Kolkata"}
  end

  private

  def record_cart
    write_file("cart.rb", SOURCE)
    record("cart.rbsight", directory: dir) do
      run :main, 3, [MAIN, "Cart#total cart.rb:8@6", "Array#each", "block in Cart#total cart.rb:9@8"]
      run :main, 1, [MAIN, "Cart#total cart.rb:7@6"]
      12.times { run :main, 0.1, [MAIN, "Cart#total cart.rb:11@6", "Accounting::Ledgers::Quarterly::Adjustments#apply_rounding_rule_#{_1} lib/accounting/ledgers/quarterly/adjustments.rb:#{1200 + 10 * _1}"] }
      query :main, "SELECT '#{HOSTILE}'", 0.5, [MAIN, "Cart#total cart.rb:11@6"]
    end
  end

  def record_recursion
    record("recursion.rbsight") do
      4.times { |depth| run :main, 1, [MAIN, *["Tree#walk tree.rb:12", "Array#each", "block in Tree#walk tree.rb:13"] * depth, "Tree#walk tree.rb:11"] }
    end
  end

  # As a sampler writes it: the wait in pieces, and spells of running code without a stack or labels.
  def record_lock
    record("lock.rbsight", seconds: 20) do
      waiting = [MAIN, "Pool#take pool.rb:4", "Thread::Mutex#synchronize"]
      120.times do |piece|
        event :spell, "worker", at: piece * 0.115, seconds: 0.115, activity: :blocked, frames: waiting, lock: 1, by: "holder"
        block "worker", 0.115, waiting, lock: 1, by: "holder", count: 0
      end
      %w[/a /b].each_with_index do |name, index|
        event :spell, "worker", at: 13.8 + 3.1 * index, seconds: 3.1, activity: :holding
        request("worker", "GET #{name}") { run "worker", 3.1, [MAIN, "Report#render report.rb:7"], labels: _1 }
      end
      run "holder", 20, ["Pool#fill pool.rb:14"]
      event :spell, "crowded\u202E", seconds: 20, activity: :holding
      run "crowded\u202E", 5, ["Job#work job.rb:2"]
      run "crowded\u202E", 15, ["Job#work job.rb:2"], activity: :starved, weight: 0
    end
  end

  # Two threads serve 25 requests each. Of GET /slow, one in 25 also waits for a second.
  def record_server
    record("server.rbsight") do
      25.times do |index|
        request("web 1", "GET /slow") do |labels|
          run "web 1", 0.02, [*TRUNK, "Orders#show orders.rb:3"], labels: labels
          query "web 1", "SELECT * FROM orders", 0.34, [*TRUNK, "Orders#show orders.rb:4"], labels: labels
          block "web 1", 1, [*TRUNK, "Orders#show orders.rb:5", "Rates#fetch rates.rb:2", "IO#read"], labels: labels if index == 24
        end
        request("web 2", "GET /fast") { run "web 2", 0.05, [*TRUNK, "Home#index home.rb:3", "Cache#read #{GEMS}/cache-1.0.0/lib/cache.rb:3", "Zlib.inflate"], labels: _1 }
        block "web 2", 0.35, [*TRUNK.first(2), "Thread::Queue#pop"]
      end
    end
  end

  def period(directory, at, seconds: 60, **options, &block)
    FileUtils.mkdir_p(path(directory))
    record("#{directory}/#{at.strftime("%Y%m%dT%H%M%S.%LZ")}-web-100-1.rbsight", at:, seconds:, **options, &block)
  end

  def record_gap
    [0, 240].each do |start|
      period("gap", NOON + start) do
        60.times do |second|
          run :main, 1, [MAIN]
          event :counter, nil, at: second, name: "rss_bytes", weight: 100_000_000
        end
      end
    end
  end

  def record_workers
    6.times do |worker|
      record("workers.rbsight", pid: 101 + worker, title: "worker #{worker}") do
        60.times { run "tp #{_1}", 1, ["Worker#{worker}#serve app.rb:3"] }
      end
    end
  end

  # A minute of each hour. From 14:00 UTC on, GET /a also waits. It is rolled up, and so summed, but for its end.
  def record_day
    24.times do |hour|
      period("day", NOON + (hour - 12) * 3600) do
        60.times do
          %w[/a /b].each do |name|
            request(:main, "GET #{name}") do |labels|
              run :main, 0.1, [MAIN, "Shop#call shop.rb:3"], labels: labels
              block :main, 0.3, [MAIN, "Rates#fetch rates.rb:2", "IO#read"], labels: labels if hour >= 14 && name == "/a"
            end
          end
          block :main, (hour >= 14) ? 0.5 : 0.8, [MAIN, "Thread::Queue#pop"]
        end
      end
      rbsight!("roll-up", "day", "--max-size", "100KB") if hour == 21
    end
  end

  def record_boot
    record("boot.rbsight") do
      run :main, 10, [*TRUNK, MAIN]
      boot_step("/app/boot.rb", 4, 0, [MAIN]) do
        boot_step("#{GEMS}/sdk-1.0.0/lib/sdk.rb", 3, 0, [MAIN]) { boot_step("/app/#{HOSTILE}.rb", 0.1, 0, [MAIN]) }
      end
      parts = {ruby_heap: 40, malloc_used: 30, malloc_free: 10, files: 15, other: 5}
      [1, 9].product(parts.to_a) { |at, (part, size)| event :counter, nil, at:, name: "#{part}_bytes", weight: size * 10**6, count: parts.size }
      event :holder, nil, at: 9, frames: ["(root)", "(#{HOSTILE})"], name: "String", weight: 30_000_000, count: 1000
    end
  end

  def record_releases
    record("objects.rbsight") { event :heap, frames: [MAIN], name: "String", weight: 5000, count: 10 }
    {"before" => [4, 2], "after" => [1, 6]}.each do |name, (parse, render)|
      record("#{name}-requests.rbsight") { 20.times { request(:main, "GET /a") { |labels| block :main, render / 100.0, [MAIN, "IO#read"], labels: } } }
      record("#{name}.rbsight") do
        run :main, parse, [MAIN, "Page#parse page.rb:3"]
        run :main, render, [MAIN, "Page#render page.rb:13"]
      end
    end
  end
end
