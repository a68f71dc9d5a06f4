# frozen_string_literal: true

require 'puppet/resource_api/simple_provider'

# Keeps each quota in its file.
class Puppet::Provider::SiteQuota::SiteQuota < Puppet::ResourceApi::SimpleProvider
  def get(_context, paths)
    existing = Array(paths).select { |path| File.exist?(path) }
    existing.map { |path| { path: path, ensure: 'present', megabytes: File.read(path).to_i } }
  end

  def create(_context, path, should)
    File.write(path, "#{should[:megabytes]}\n")
  end
  alias update create

  def delete(_context, path)
    File.delete(path)
  end
end
