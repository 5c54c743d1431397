# frozen_string_literal: true

# A small Rails application, for the tests and for bench/production.rb. It keeps its files where it is started.
require "logger"
require "rails"
require "action_controller/railtie"
require "action_view/railtie"
require "active_job/railtie"
require "active_record/railtie"
require "rbsight/rails"

ENV["DATABASE_URL"] = "sqlite3:#{File.expand_path("blog.db")}?pool=30&timeout=20000"

class BlogApplication < Rails::Application
  config.load_defaults 7.2
  config.root = Dir.pwd
  config.paths["app/views"] = [File.join(__dir__, "views")]
  config.eager_load = true
  config.enable_reloading = false
  config.secret_key_base = "test"
  config.logger = Logger.new($stderr, level: :error)
  config.log_level = :error
  config.hosts.clear
  config.rbsight.permit = ->(env) { env["HTTP_AUTHORIZATION"] == "Bearer admin" }
end
Rails.application.initialize!

Rails.application.routes.draw do
  get "/posts" => "posts#index"
  get "/posts/:id" => "posts#show"
  get "/feed" => "posts#feed"
  get "/alternate" => "work#alternate"
  get "/nap/:ms" => "work#nap"
  get "/pid" => "work#pid"
end

class Author < ActiveRecord::Base
end

class Post < ActiveRecord::Base
  belongs_to :author
end

class Blog
  def author_names = Post.all.map { |post| post.author.name }
end

class PostsController < ActionController::Base
  def index = render(plain: Blog.new.author_names.join(","))

  def show = render(json: Post.where("title != 'a secret'").find(params[:id]))

  def feed = @posts = Post.includes(:author).limit(20).to_a
end

class WorkController < ActionController::Base
  def alternate
    10.times do
      Rbsight.label(side: "left") { left }
      Rbsight.label(side: "right") { right }
    end
    head :ok
  end

  def nap
    sleep params[:ms].to_f / 1000
    head :accepted
  end

  def pid = render(plain: Process.pid)

  private

  def left = 20_000.times { nil }

  def right = 20_000.times { nil }
end

class DigestJob < ActiveJob::Base
  def perform = Blog.new.author_names
end
