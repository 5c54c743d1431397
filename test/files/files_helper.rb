# frozen_string_literal: true

require_relative "../production/production_helper"

class FilesTest < ProductionTest
  # Ids that need no entry in /etc/passwd.
  USER = 54_321
  STRANGER = 54_322
  DROP = "Process.groups = []; Process::GID.change_privilege(#{USER}); Process::UID.change_privilege(#{USER})"

  def setup = File.chmod(0o755, dir)

  def needs_root = (skip "only root can act as another user" unless Process.euid.zero?)

  def directory(name, owner: nil, mode: 0o755)
    FileUtils.mkdir_p(path(name))
    File.chown(owner, owner, path(name))
    File.chmod(mode, path(name))
    path(name)
  end

  def mode(file) = format("%o", File.stat(file).mode & 0o7777)
end
