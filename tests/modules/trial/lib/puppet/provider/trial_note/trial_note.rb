# frozen_string_literal: true

require 'puppet/resource_api/simple_provider'

# Keeps each note in NAME.note.
class Puppet::Provider::TrialNote::TrialNote < Puppet::ResourceApi::SimpleProvider
  def get(_context)
    Dir.glob(path('*')).sort.map do |file|
      { name: File.basename(file, '.note'), ensure: 'present', text: File.read(file) }
    end
  end

  def create(_context, name, should)
    File.write(path(name), should[:text])
  end
  alias update create

  def delete(_context, name)
    File.delete(path(name))
  end

  def path(name)
    File.join(ENV.fetch('TRIAL_DIRECTORY'), "#{name}.note")
  end
end
