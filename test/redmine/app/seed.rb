# frozen_string_literal: true

# Creates Redmine's tables, and fills them with the same data every time.

require "bundler/setup"
require "pg"
PG.connect(dbname: "postgres") { _1.exec("CREATE DATABASE redmine") }

require File.expand_path("config/environment")
require_relative "../mix"

ActiveRecord::Migration.verbose = false
ActiveRecord::Base.connection_pool.migration_context.migrate
ActiveRecord::Base.connection_pool.schema_cache.clear!
ActiveRecord::Base.descendants.each(&:reset_column_information)
Redmine::DefaultData::Loader.load("en")

class Seed
  WORDS = Redmine::Mix::WORDS
  ISSUES = Redmine::Mix::ISSUES
  EPOCH = Time.utc(2024)

  def initialize
    @random = Random.new(1)
  end

  def plant
    @users = users
    @fields = fields
    @projects = Array.new(Redmine::Mix::PROJECTS) { project(_1 + 1) }
    @versions = @projects.to_h { [_1.id, versions(_1)] }
    @trackers, @statuses, @priorities = [Tracker, IssueStatus, IssuePriority].map { _1.order(:id).ids }
    (1..ISSUES).each_slice(2000) { issues(_1) }
    # An issue's page then has its form, as it has for members, and the view gets a singleton class.
    Role.anonymous.add_permission!(:edit_issues, :add_issue_notes)
    Setting.login_required = "0"
    Setting.rest_api_enabled = "1"
    Setting.issue_list_default_columns = %w[tracker status priority subject assigned_to updated_on] + @fields.map { "cf_#{_1.id}" }
    ActiveRecord::Base.connection.reset_pk_sequence!("issues")
    ActiveRecord::Base.connection.execute("VACUUM ANALYZE")
  end

  private

  def pick(values) = values.sample(random: @random)

  def words(count) = Array.new(count) { pick(WORDS) }.join(" ")

  def paragraph = "#{words(12).capitalize} **#{words(2)}**, as in ##{@random.rand(1..ISSUES)}. #{words(14).capitalize} `#{words(1)}`."

  def text(paragraphs) = Array.new(paragraphs) { paragraph }.join("\n\n")

  def time_of(issue) = EPOCH + issue * 1500

  def users
    Array.new(30) do |index|
      User.create!(login: "user#{index}", firstname: words(1).capitalize, lastname: "User#{index}", mail: "user#{index}@example.com").id
    end
  end

  def fields
    [{name: "Component", field_format: "list", possible_values: WORDS.first(12)}, {name: "Customer", field_format: "string", searchable: true},
      {name: "Points", field_format: "int"}].map { IssueCustomField.create!(is_for_all: true, is_filter: true, trackers: Tracker.all, **_1) }
  end

  def project(number)
    Project.create!(name: "Project #{number}", identifier: "project-#{number}", description: text(2), is_public: true, trackers: Tracker.all).tap do |project|
      @users.sample(10, random: @random).each { Member.create!(project: project, user_id: _1, roles: [Role.givable.first]) }
      Redmine::Mix::WIKI_PAGES.times { wiki_page(project.reload.wiki, "Page#{_1 + 1}") }
    end
  end

  def wiki_page(wiki, title)
    sections = Array.new(5) { "## #{words(3)}\n\n#{text(2)} See [[Page1]].\n\n```ruby\ndef #{words(1)}(list) = list.sum { _1 * 2 }\n```" }
    wiki.pages.new(title: title).save_with_content(WikiContent.new(author_id: pick(@users), text: "{{toc}}\n\n#{sections.join("\n\n")}")) or
      raise "#{title} is not valid"
  end

  # Only the last three are on the roadmap.
  def versions(project)
    Array.new(40) do |index|
      {project_id: project.id, name: "1.#{index}", status: (index < 37) ? "closed" : "open", effective_date: EPOCH.to_date + index * 14}
    end.then { Version.insert_all!(_1).rows.flatten }
  end

  def issues(ids)
    Issue.insert_all!(ids.map { issue(_1) })
    CustomValue.insert_all!(ids.flat_map { custom_values(_1) })
    Journal.insert_all!(ids.flat_map { |id| Array.new(@random.rand(5)) { journal(id, _1) } })
  end

  def issue(id)
    project = pick(@projects).id
    {id: id, root_id: id, lft: 1, rgt: 2, project_id: project, tracker_id: pick(@trackers), status_id: pick(@statuses),
     priority_id: pick(@priorities), author_id: pick(@users), assigned_to_id: pick(@users), fixed_version_id: pick(@versions[project]),
     subject: words(6).capitalize, description: text(@random.rand(5..9)), done_ratio: @random.rand(10) * 10,
     estimated_hours: @random.rand(1..16), created_on: time_of(id), updated_on: time_of(id + 10)}
  end

  def custom_values(id)
    @fields.zip([pick(WORDS.first(12)), words(2), @random.rand(1..13).to_s]).map do |field, value|
      {customized_type: "Issue", customized_id: id, custom_field_id: field.id, value: value}
    end
  end

  def journal(id, index)
    {journalized_type: "Issue", journalized_id: id, user_id: pick(@users), notes: text(1), created_on: time_of(id + index + 1)}
  end
end

Seed.new.plant
