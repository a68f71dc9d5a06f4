# frozen_string_literal: true

Puppet::Type.newtype(:site_link) do
  desc 'A symbolic link.'
  ensurable

  newparam(:path, namevar: true)
  newproperty(:to) do
    validate { |value| raise ArgumentError, 'must not be empty' if value.empty? }
  end

  autorequire(:file) { [File.dirname(self[:path])] }
end
