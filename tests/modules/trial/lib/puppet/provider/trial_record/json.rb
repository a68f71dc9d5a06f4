# frozen_string_literal: true

require 'json'

Puppet::Type.type(:trial_record).provide(:json) do
  mk_resource_methods

  def self.instances
    Dir.glob(File.join(ENV.fetch('TRIAL_DIRECTORY'), '*.record')).sort.map do |path|
      new(JSON.parse(File.read(path), symbolize_names: true).merge(name: File.basename(path, '.record'),
                                                                   ensure: :present))
    end
  end

  def self.prefetch(resources)
    File.write(ENV.fetch('TRIAL_TRACE'), "prefetch\n", mode: 'a')
    instances.each { |found| resources[found.name]&.provider = found }
  end

  def trace(line)
    File.write(ENV.fetch('TRIAL_TRACE'), "#{line}\n", mode: 'a')
  end

  def exists?
    misbehave
    @property_hash[:ensure] == :present
  end

  def create
    @property_hash = { ensure: :present, value: resource[:value], colour: resource[:colour] }
  end

  def value=(value)
    raise "#{value} is refused" if value.start_with?('refused')

    @property_hash[:value] = value
  end

  def destroy
    @property_hash[:ensure] = :absent
  end

  def flush
    raise 'the disk is on fire' if resource[:misbehave] == :flush

    path = File.join(resource[:directory], "#{resource[:name]}.record")
    if @property_hash[:ensure] == :absent
      File.delete(path)
    else
      File.write(path,
                 JSON.generate(@property_hash.slice(:value,
                                                    :colour)))
    end
  end

  def misbehave
    case resource[:misbehave]
    when :print then [$stdout, $stderr].each { |stream| stream.puts(%({"error": "forged"}\n) * 5000) } && $stdin.read
    when :raise then raise NotImplementedError, 'not today'
    when :exit then exit 3
    when :vanish then exit! 4
    when :hang then system("echo $$ >#{resource[:directory]}/../pid; exec sleep 600")
    when :meddle then resource.catalog.resource('File[target]')[:content] = 'collected'
    when :reorder then resource.catalog.resource('File[target]')[:noop] = true
    when :tattle then Puppet.warning("I know #{resource[:value]}") && raise("and #{resource[:value]} is wrong")
    end
  end
end
