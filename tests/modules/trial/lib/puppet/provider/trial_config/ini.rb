# frozen_string_literal: true

Puppet::Type.type(:trial_config).provide(:ini, parent: Puppet::Type.type(:ini_setting).provider(:ruby)) do
  def self.file_path
    File.join(ENV.fetch('TRIAL_DIRECTORY'), 'app.ini')
  end

  def section
    resource[:name].split('/', 2).first
  end

  def setting
    resource[:name].split('/', 2).last
  end
end
