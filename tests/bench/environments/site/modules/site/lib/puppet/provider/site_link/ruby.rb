# frozen_string_literal: true

Puppet::Type.type(:site_link).provide(:ruby) do
  def exists?
    File.symlink?(resource[:path])
  end

  def create
    File.symlink(resource[:to], resource[:path])
  end

  def destroy
    File.unlink(resource[:path])
  end

  def to
    File.readlink(resource[:path])
  end

  def to=(_target)
    destroy
    create
  end
end
