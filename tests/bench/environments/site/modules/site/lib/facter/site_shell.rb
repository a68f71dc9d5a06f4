# frozen_string_literal: true

require 'puppet'

Facter.add(:site_shell) do
  confine kernel: 'Linux'
  setcode { Puppet::Util.which('bash') }
end
