# frozen_string_literal: true

require_relative "../production/production_helper"

# A Rails application under plain `rbsight run`, with Bundler, Bootsnap and Zeitwerk.
class BootTest < ProductionTest
  def test_a_rails_boot_is_timed_and_unchanged
    needs_gems "railties", "bootsnap"
    write_file("Gemfile", %(gem "railties"\ngem "bootsnap"\n))
    write_file("app/models/shelf.rb", "class Shelf; sleep 0.01; puts caller; end")
    write_file("config/initializers/shelves.rb", "Rails.application.config.to_prepare { Shelf }; puts caller")
    write_file("app.rb", <<~RUBY)
      require "bundler/setup"
      require "bootsnap"
      Bootsnap.setup(cache_dir: "cache")
      require "logger"
      require "rails"
      class Shop < Rails::Application
        config.root = __dir__
        config.eager_load = false
        config.secret_key_base = "test"
        initializer("shop.connect") { |app| sleep 0.05; puts caller, app.class }
      end
      Rails.application.initialize!
    RUBY
    plain = capture!(RUBY, "app.rb").out
    assert_equal plain, rbsight!("run", "-q", "-o", "a.rbsight", "--", RUBY, "app.rb").out
    nodes = report_json("a.rbsight", "--show", "requires")["requires"]
    connect = nodes.find { _1["name"] == "shop.connect" }
    assert_equal ["initializer", nil, 10], connect.values_at("kind", "gem", "line")
    assert_operator connect["self_seconds"], :>=, 0.05
    shelf, shelves = %w[shelf shelves].map { |name| nodes.find { _1["file"].end_with?("/#{name}.rb") } }
    assert_equal %w[run_prepare_callbacks load_config_initializers], [shelf, shelves].map { nodes[_1["parent"]]["name"] }
    assert_operator shelf["loading_seconds"], :>, 0
    assert_operator shelf["self_seconds"] - shelf["loading_seconds"], :>=, 0.01
    assert_equal "railties", nodes.find { _1["file"].end_with?("/lib/rails.rb") }["gem"]
  end
end
