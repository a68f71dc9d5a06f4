# frozen_string_literal: true

require 'puppet/provider/package'

Puppet::Type.type(:package).provide(:shelf, parent: Puppet::Provider::Package) do
  desc 'Packages as files, through a tool that a test installs in the same run.'
  has_feature :versionable
  commands shelve: File.join(ENV.fetch('TRIAL_DIRECTORY', '/nowhere'), 'shelve')

  def self.instances
    Dir.glob(File.join(ENV.fetch('TRIAL_DIRECTORY'), '*.package')).map do |path|
      new(name: File.basename(path, '.package'), ensure: File.read(path).chomp, provider: name)
    end
  end

  def query
    self.class.instances.find { |found| found.name == resource[:name] }&.properties
  end

  def install
    shelve(resource[:name], resource[:ensure].to_s)
  end
end
