# frozen_string_literal: true

module Ragent
  # Tells when a module's state has changed: one of its variables is set, or a list or table that it holds has grown.
  # That is how one file registers something with another, as a log destination or a format does.
  class ModuleState
    # These only remember what would be worked out again, or are looked after by Postponements.
    HARMLESS = %i[
      @autoloaders @cache @data_t @debug_messages @fips_enabled @gem_source @instance_loader_lock @instances @loaded
      @processor_counter @results @@indirections @@jruby_fips @@pcore_ast_initialized
    ].freeze
    NAME = Module.instance_method(:name)

    def initialize
      # By list or table: the module that holds it.
      @holders = {}.compare_by_identity
      @collections = []
      @sizes = []
      # By module: its variables before its code ran. `attr_writer` runs none, so modules with one are always watched.
      @running = {}.compare_by_identity
      @writable = {}.compare_by_identity
      @is_rubygems = Hash.new { |known, holder| known[holder] = NAME.bind_call(holder)&.match?(/\AGem\b/) }
      @is_rubygems.compare_by_identity
      @bodies = []
    end

    # For each event of a TracePoint on :class, :end and :call.
    def trace(event)
      holder = event.self
      return unless Module === holder # rubocop:disable Style/CaseEquality -- it may be a BasicObject

      @running[holder] ||= variables_of(holder) unless @is_rubygems[holder]
      case event.event
      when :class then @bodies.push(holder)
      when :end then @bodies.pop
      end
    end

    # The modules that have changed since the last call.
    def changed
      modules = with_grown_collection + with_set_variable
      @running.each_key { |holder| watch(holder) }
      # A module's body goes on after the file that it requires.
      @running.clear
      @bodies.each { |holder| @running[holder] = variables_of(holder) unless @is_rubygems[holder] }
      modules.uniq(&:__id__)
    end

    private

    def with_grown_collection
      before = @sizes
      @sizes = @collections.map(&:size)
      return [] if @sizes == before

      @sizes.each_index.reject { |position| @sizes[position] == before[position] }.map do |position|
        @holders[@collections[position]]
      end
    end

    def with_set_variable
      set = @running.reject { |holder, before| variables_of(holder) == before }.keys
      written = @writable.reject { |holder, before| written_to(holder, before.keys) == before }.keys
      written.each { |holder| @writable[holder] = written_to(holder, @writable[holder].keys) }
      set + written
    end

    def watch(holder)
      setters = holder.singleton_methods(false).select { |name| name.match?(/\A\w+=\z/) }
      @writable[holder] = written_to(holder, setters.map { |name| :"@#{name.to_s.chop}" }) if setters.any?
      held = values_of(holder)
      # Also those of an object that the module holds, such as Puppet's features.
      inner = held.grep(Object).grep_v(Module).flat_map { |object| values_of(object) }
      (held + inner + constants_of(holder)).each do |value|
        next if !(Array === value || Hash === value) || value.frozen? || @holders.key?(value) # rubocop:disable Style/CaseEquality -- as above

        @holders[value] = holder
        @collections << value
        @sizes << value.size
      end
    end

    def variables_of(holder)
      values_of(holder).map(&:__id__)
    end

    def written_to(holder, names)
      names.to_h { |name| [name, holder.instance_variable_get(name).__id__] }
    end

    def values_of(object)
      values = (object.instance_variables - HARMLESS).map { |name| object.instance_variable_get(name) }
      return values unless object.is_a?(Module)

      values + (object.class_variables(false) - HARMLESS).map { |name| object.class_variable_get(name) }
    end

    def constants_of(holder)
      return [] if holder.equal?(Object)

      holder.constants(false).filter_map do |name|
        holder.const_get(name, false) if !holder.autoload?(name, false) && holder.const_defined?(name, false)
      end
    end
  end
end
