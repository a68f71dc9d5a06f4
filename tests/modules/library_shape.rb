# frozen_string_literal: true

# A fact that uses every constant of Puppet and Facter in the order of a seed, and then describes each module.
name_of = ->(holder) { Module.instance_method(:name).bind_call(holder) }
random = Random.new(Integer(ENV.fetch('SEED')))
roots = %w[Puppet Facter Facts LegacyFacter Hocon SemanticPuppet FastGettext Concurrent OpenSSL Net Psych URI JSON]
walk = lambda do
  found = {}
  pending = roots.map { |name| [Object, name.to_sym] }
  until pending.empty?
    outer, name = pending.delete_at(random.rand(pending.size))
    # What the library itself leaves to an autoload may not exist on this platform.
    next unless outer.autoload?(name, false).nil? || outer.autoload?(name, false).start_with?('/ragent/')
    next unless outer.const_defined?(name, false)

    inner = outer.const_get(name, false)
    path = "#{name_of.call(outer)}::#{name}".delete_prefix('Object::')
    next unless inner.is_a?(Module) && name_of.call(inner) == path

    found[path] = inner
    pending.concat(inner.constants(false).map { |constant| [inner, constant] })
  end
  found
end

walk.call
# A method may come from a file that has no constant of its own. Listing objects loads all that is left.
ObjectSpace.each_object(Class).first
# A delegator has a method for each that Object had when it was made.
modules = walk.call.reject { |_, holder| holder.ancestors.include?(Delegator) }
[Object, Kernel, String, Symbol, Hash, Array, Time, File, Dir, IO].each { |core| modules[core.name] = core }
methods_of = lambda do |holder|
  names = holder.instance_methods(false) + holder.private_instance_methods(false)
  names.sort.filter_map do |name|
    method = holder.instance_method(name)
    # The bridge wraps a few methods, and gives Object a `require` of its own.
    method = method.super_method if method.source_location&.first&.end_with?('/postponements.rb')
    [name, holder.public_method_defined?(name), method.source_location] unless name.start_with?('require')
  end
end
shape = modules.transform_values do |holder|
  ancestors = [holder, holder.singleton_class].map { |it| it.ancestors.filter_map(&name_of).sort }
  [ancestors, holder.constants(false).sort, methods_of.call(holder), methods_of.call(holder.singleton_class)]
end
shape['settings'] = Puppet.settings.map { |name, _| name }.sort
shape['formats'] = Puppet::Network::FormatHandler.formats.sort
shape['indirections'] = Puppet::Indirector::Indirection.instances.sort
shape['types'] = Puppet::Pops::Loaders.static_loader.discover(:type).map(&:name).sort
File.write(ENV.fetch('SHAPE'), JSON.generate(shape))
