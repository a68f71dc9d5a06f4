# frozen_string_literal: true

module Ragent
  # Works out what each part does to the modules of other parts, and to Ruby's own.
  #
  # A new constant or method can wait behind a stub. After any other change, the part has to follow the one that it
  # changes. Ruby's own modules are those of the part nil.
  class Definitions
    # In this library, a file that defines nothing does nothing but require others.
    ONLY_REQUIRING = /\Aconcurrent\b/.freeze
    NAME = Module.instance_method(:name)

    # By part: by the name of each of its modules, the stubs that other parts need there.
    attr_reader :stubs

    # `built_in` is what Definitions.methods_now gave before anything was loaded.
    def initialize(recorder, parts, built_in)
      @parts = parts
      @built_in = built_in
      @effects = recorder.effects.select { |effect| parts.of_load(effect.load) }.group_by(&:kind)
      @stubs = {}
      @owners = {}.compare_by_identity
      @named = {}.compare_by_identity
      @defining = {}
      add_constants
      add_methods
      add_mixins
      effects(:change).each { |effect| follow(part_of(effect), owner(effect)) }
      load_the_rest_at_once
      detach_core_extensions
    end

    # By module and singleton class: the names of its methods.
    def self.methods_now
      modules = ObjectSpace.each_object(Module).reject(&:singleton_class?)
      (modules + modules.map(&:singleton_class)).each_with_object({}.compare_by_identity) do |target, names|
        names[target] = target.instance_methods(false) + target.private_instance_methods(false)
      end
    end

    def owners_by_name
      @named.to_h { |holder, path| [path, @owners[holder]] }
    end

    private

    def effects(kind)
      @effects.fetch(kind, [])
    end

    def part_of(effect)
      @parts.of_load(effect.load)
    end

    # A module without a name is taken for that of the first part to do anything to it.
    def owner(effect)
      @owners.fetch(effect.holder) { @owners[effect.holder] = @built_in.key?(effect.holder) ? nil : part_of(effect) }
    end

    def add_constants
      @set_by = effects(:constant).to_h { |effect| [[effect.holder.__id__, effect.detail], part_of(effect)] }
      @set_by.merge!(@parts.autoloaded)
      @private = effects(:private_constant).group_by { |effect| effect.holder.__id__ }
      visit(Object, 'Object', nil)
    end

    def visit(holder, path, owner)
      @owners[holder] = owner
      @named[holder] = path
      names = holder.constants(false) | @private.fetch(holder.__id__, []).map(&:detail)
      names.select { |name| holder.const_defined?(name, false) }.each do |name|
        part = @set_by[[holder.__id__, name]] || @parts.of_path(holder.const_source_location(name, false)&.first)
        add_stub(holder, part, :constant, name) if part
        inner = inner_module(holder, path, name)
        visit(inner, NAME.bind_call(inner), part || owner) if inner
      end
    end

    def inner_module(holder, path, name)
      return if holder.autoload?(name, false)

      inner = holder.const_get(name, false)
      return unless Module === inner && !@named.key?(inner) # rubocop:disable Style/CaseEquality -- it may be a BasicObject

      inner if NAME.bind_call(inner) == "#{path}::#{name}".delete_prefix('Object::') && name != :Gem
    end

    def add_methods
      effects(:method).group_by { |effect| [effect.target.__id__, effect.detail] }.each_value do |same|
        effect = same.first
        parts = same.map { |definition| part_of(definition) }.uniq
        next if parts == [owner(effect)]

        is_redefined = parts.size > 1 || built_in?(effect.target, effect.detail)
        is_redefined ? parts.each { |part| follow(part, owner(effect)) } : add_method(effect, effect.detail)
      end
    end

    def built_in?(target, name)
      target.ancestors.any? { |ancestor| @built_in[ancestor]&.include?(name) }
    end

    def add_method(effect, name)
      return follow(part_of(effect), owner(effect)) unless @named.key?(effect.holder)

      target = effect.target
      return unless target.method_defined?(name) || target.private_method_defined?(name)

      kind = target.equal?(effect.holder) ? :instance : :singleton
      add_stub(effect.holder, part_of(effect), kind, name, target.public_method_defined?(name))
    end

    # A mixin that brings only methods is as good as those methods.
    def add_mixins
      effects(:mixin).reject { |effect| part_of(effect) == owner(effect) }.each do |effect|
        mixin = effect.detail
        next follow(part_of(effect), owner(effect)) if mixin.constants.any? && effect.target.equal?(effect.holder)

        names = mixin.instance_methods + mixin.private_instance_methods
        names.each { |name| add_method(effect, name) if from?(mixin, effect.target, name) }
        follow(part_of(effect), @owners[mixin]) if @owners[mixin]
      end
    end

    def from?(mixin, target, name)
      mixin.ancestors.include?(target.instance_method(name).owner)
    rescue NameError
      false
    end

    def add_stub(holder, part, *stub)
      @defining[part] = true
      owner = @owners[holder]
      ((@stubs[owner] ||= {})[@named[holder]] ||= []) << [part, *stub] unless part == owner
    end

    def follow(part, leader)
      source = @parts.sources[part]
      source.follows = source.follows.to_a | [leader] unless part == leader
    end

    # A part that defines nothing is there for what it does, or requires.
    def load_the_rest_at_once
      @parts.sources.each_with_index do |source, file|
        source.eager = true if source.part == file && !@defining[file] && !source.name.match?(ONLY_REQUIRING)
      end
      # Whose object it has changed is not known.
      with_objects = effects(:object).map { |effect| @parts.sources[part_of(effect)] }
      with_objects.select { |source| source.name.match?(%r{\A(puppet|facter)/}) }.each { |it| it.eager = true }
      # Such as English, which names Ruby's global variables.
      effects(:global).each { |effect| follow(part_of(effect), nil) unless @defining[part_of(effect)] }
    end

    # A file that only adds methods to Ruby's own classes is no reason to load the library that it is in.
    def detach_core_extensions
      others = @stubs.values.flat_map(&:values).flatten(1).select { |_, kind| kind == :constant }.map(&:first)
      by_part = @effects.values.flatten(1).group_by { |effect| part_of(effect) }
      by_part.except(*others).each do |part, effects|
        is_extension = effects.all? { |effect| effect.kind == :method && owner(effect).nil? }
        @parts.sources[part].within = nil if is_extension
      end
    end
  end
end
