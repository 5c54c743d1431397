# frozen_string_literal: true

# Fails if object files use each other's functions or tables in a circle. Takes the objects of one program.

require "open3"
require "tsort"

abort "There are no objects to check" if ARGV.empty?
listing, status = Open3.capture2("nm", "--extern-only", "--portability", "--print-file-name", *ARGV)
abort "nm cannot read the objects" unless status.success?

uses, definitions = listing.scan(/^(.+): (\S+) (\S)/).partition { |_, _, kind| "Uwv".include?(kind) }
homes = definitions.to_h { |object, name| [name, object] }
links = uses.select { |_, name| homes.key?(name) }.group_by(&:first).transform_values do |rows|
  rows.map { |_, name| name }.group_by(&homes)
end
links.default = {}

groups = TSort.strongly_connected_components(ARGV.method(:each), ->(object, &visit) { links[object].each_key(&visit) })
circles = groups.reject(&:one?).map do |group|
  steps = group.flat_map { |from| links[from].slice(*group).map { |to, names| "  #{from} -> #{to}: #{names.join(", ")}" } }
  ["#{group.size} objects form a circle:", *steps]
end
abort circles.join("\n") if circles.any?
