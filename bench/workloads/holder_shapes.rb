# frozen_string_literal: true

# ruby holder_shapes.rb SHAPE keeps 3 MB a second for four seconds, in the way that SHAPE names.
module HolderShapes
  EXPECTED = {
    "constant" => "HolderShapes::PAGES[…] → a HolderShapes::Page → body",
    "instance_variable" => "HolderShapes @rendered[…]",
    "class_variable" => "HolderShapes @@log[…]",
    "global" => "$recent[…]",
    "thread_variable" => "Thread.current.thread_variable_get(:audit)[…]",
    "fiber_local" => "Thread.current[:spans][…]",
    "closures" => "HolderShapes::LISTENERS → a closure at holder_shapes.rb:44",
    "captured" => "HolderShapes @hook → a closure at holder_shapes.rb:47 → seen[…]",
    "frame" => "a frame of HolderShapes.frame → batch[…]",
    "queue" => "HolderShapes::JOBS[…]",
    "one_string" => "HolderShapes::TRANSCRIPT",
    "small_cache" => nil, "large_cache" => nil, "random_cache" => nil, "batches" => nil
  }.freeze
  Page = Struct.new(:number, :body)
  PAGES = {}
  LISTENERS = []
  JOBS = Queue.new
  TRANSCRIPT = +""
  @rendered = {}
  @@log = [] # standard:disable Style/ClassVars

  def self.class_variable = serve { |_, text| @@log << text }

  class << self
    def constant = serve { |number, text| PAGES[number] = Page.new(number, text) }

    def instance_variable = serve { |number, text| @rendered["page-#{number}"] = text }

    def global = serve { |_, text| ($recent ||= []) << text } # standard:disable Style/GlobalVars

    def thread_variable
      Thread.current.thread_variable_set(:audit, [])
      serve { |_, text| Thread.current.thread_variable_get(:audit) << text }
    end

    def fiber_local = Thread.new { serve { |_, text| (Thread.current[:spans] ||= []) << text } }.join

    # Each block captures its text.
    def closures = serve { |_, text| LISTENERS << -> { text.size } }

    # One block captures the list.
    def make_hook(seen = []) = @hook = ->(text) { seen << text }

    def captured = make_hook && serve { |_, text| @hook.call(text) }

    def frame
      batch = []
      serve { |_, text| batch << text }
    end

    def queue = serve { |_, text| JOBS << text }

    def one_string = serve { |_, text| TRANSCRIPT << text }

    def small_cache = cache(600) { PAGES.shift }

    def large_cache = cache(2200) { PAGES.shift }

    def random_cache = cache(1200) { PAGES.delete(PAGES.keys.sample) }

    def batches = cache(900) { PAGES.clear }

    private

    def cache(size) = serve { |number, text| (PAGES[number] = text) && PAGES.size > size && yield }

    def render(number) = Array.new(50) { "row #{number} #{_1}" }.join.ljust(3000)

    def serve
      began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      4000.times do |number|
        yield number, render(number)
        lead = began + number / 1000.0 - Process.clock_gettime(Process::CLOCK_MONOTONIC)
        sleep lead if lead > 0.005
      end
    end
  end
end

HolderShapes.public_send(ARGV.fetch(0)) if $PROGRAM_NAME == __FILE__
