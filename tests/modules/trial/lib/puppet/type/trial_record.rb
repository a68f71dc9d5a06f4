# frozen_string_literal: true

Puppet::Type.newtype(:trial_record) do
  @doc = 'A value kept in a file of its own, with every hook that a classic type can have.'
  ensurable

  newparam(:name, namevar: true)
  newparam(:directory) { defaultto { ENV.fetch('TRIAL_DIRECTORY') } }
  newparam(:companion) { desc 'Another record to generate.' }
  newparam(:extra_records) { desc 'More records, made when this one has its turn.' }
  newparam(:announce) { desc 'An exec to notify automatically.' }
  newparam(:misbehave) { newvalues(:print, :raise, :exit, :vanish, :hang, :flush, :tattle, :meddle, :reorder) }
  newproperty(:value) { validate { |value| raise ArgumentError, 'no such value' if value == 'invalid' } }
  newproperty(:colour) { munge(&:downcase) }

  autorequire(:file) { [self[:directory]] }
  autonotify(:exec) { [self[:announce]] }

  def generate
    self[:companion] ? [sibling(self[:companion])] : []
  end

  def eval_generate
    Array(self[:extra_records]).map { |name| sibling(name) }
  end

  def refresh
    provider.trace("refresh #{name}")
  end

  # Its value comes from a look at the catalog.
  def sibling(name)
    files = catalog.resources.count { |resource| resource.is_a?(Puppet::Type.type(:file)) }
    self.class.new(name: name, ensure: :present, value: "#{files} files")
  end
end
