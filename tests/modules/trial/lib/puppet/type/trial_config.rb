# frozen_string_literal: true

Puppet::Type.newtype(:trial_config) do
  @doc = 'A setting named SECTION/KEY in one known ini file.'
  ensurable
  newparam(:name, namevar: true)
  newproperty(:value) { munge(&:to_s) }
end
