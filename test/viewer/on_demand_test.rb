# frozen_string_literal: true

require_relative "../production/production_helper"
require_relative "viewer_helper"

# The page that answers ?rbsight, from a real Rails application under Puma.
class OnDemandTest < ProductionTest
  include Browsers

  APPLICATION = <<~RUBY
    %w[logger rails action_controller/railtie rbsight/rails].each { require _1 }
    class Shop < Rails::Application
      config.root = Dir.pwd
      config.eager_load = false
      config.secret_key_base = "test"
      config.logger = Logger.new(nil)
      config.hosts.clear
      config.content_security_policy { _1.default_src :self }
      config.rbsight.permit = ->(_) { true }
    end
    Shop.initialize!
    Shop.routes.draw do
      %w[plain each callable raising failing].each { get "/\#{_1}" => "pages#\#{_1}" }
      get "/live" => "feeds#show"
    end
    def slowly = 3.times { IO.select(nil, nil, nil, 0.05) || yield }
    class PagesController < ActionController::Base
      def plain = slowly { nil } && head(:ok)
      def each = self.response_body = Enumerator.new { |out| slowly { out << "row" } }
      def callable = (response.headers["rack.hijack"] = ->(stream) { slowly { stream << "row" } && stream.close }) && head(:ok)
      def raising = slowly { nil } && raise(KeyError, "a secret")
      def failing = slowly { nil } && head(:internal_server_error)
    end
    class FeedsController < ActionController::Base
      include ActionController::Live
      def show = slowly { response.stream.write("row") } && response.stream.close
    end
  RUBY

  def test_pages_in_chromium
    needs_gems "railties", "puma"
    needs_browser
    write_file("shop.rb", APPLICATION)
    start(*gem_command("puma"), "-b", "tcp://127.0.0.1:0", write_file("config.ru", "require_relative 'shop'\nrun Shop"))
    address = wait_until("Puma", timeout: 180) { log[%r{http://127\.0\.0\.1:\d+}] }
    assert_page_tests "on_demand.test.js", env: {"RBSIGHT_APPLICATION" => address}
  end

  def test_every_kind_of_body_and_error_gives_a_page_and_leaves_no_session
    assert_equal <<~TEXT, script(<<~RUBY).out
      app: raised KeyError, 500, false
      each: raised KeyError, 500, false
      close: raised KeyError, 500, false
      call: status 200, 200, false
      endless: status 200, cut short, 200, false
      exit: false
    TEXT
      require "rbsight/rack"
      require "zlib"
      body = ->(**methods) { Object.new.tap { |object| methods.each { object.define_singleton_method(_1, &_2) } } }
      {
        app: -> { raise KeyError }, each: -> { body.(each: -> { raise KeyError }) }, close: -> { body.(each: -> {}, close: -> { raise KeyError }) },
        call: -> { ->(stream) { stream.write("a", "b") && stream.flush.close } },
        endless: -> { Rbsight::OnDemand.const_set(:LONGEST_BODY_NS, 1_000_000) && Enumerator.produce { "row" } },
        exit: -> { exit }
      }.each do |name, make|
        _, headers, (page,) = Rbsight::Middleware.new(->(_) { [200, {}, make.call] }, permit: ->(_) { true }).call("HTTP_X_RBSIGHT" => "1")
        title = Zlib.gunzip(page[%r{"application/gzip">(.*?)<}, 1].unpack1("m0")).then { JSON.parse(_1[/[^\\0]*/n])["title"].sub(/ at script.rb:\\d+/, "") }
        puts "\#{name}: \#{title}, \#{headers["x-rbsight-status"]}, \#{Rbsight::Sampler.running?}"
      rescue SystemExit
        puts "\#{name}: \#{Rbsight::Sampler.running?}"
      end
    RUBY
  end
end
