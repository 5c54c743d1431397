# frozen_string_literal: true

# Fails if a folder has too many C files to be taken in at a glance. Takes the roots of the trees to check.

FILES_MAX = 22

folders = ARGV.flat_map { |root| Dir.glob("**/*.c", base: root).map { File.dirname(File.join(root, _1)) } }.tally
abort "There are no C files to check" if folders.empty?
crowded = folders.select { |_, count| count > FILES_MAX }
abort crowded.map { |folder, count| "#{folder} has #{count} C files; split it into folders of at most #{FILES_MAX}" }.join("\n") if crowded.any?
