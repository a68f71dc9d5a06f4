# frozen_string_literal: true

module Ragent
  # The few places where Puppet would load a costly part without a need for it, and those where a plugin could tell
  # that parts are missing. A release without such a place is left as it is.
  class Postponements
    GEM_SOURCE = 'Puppet::Util::RubyGems::Gems18Source'
    HOCON = 'Hocon'
    INDIRECTION = 'Puppet::Indirector::Indirection'
    LOADERS = 'Puppet::Pops::Loaders'
    MODEL = 'Puppet::Pops::Model'
    MODULES = [GEM_SOURCE, HOCON, INDIRECTION, LOADERS, MODEL].freeze
    # Whatever goes by the types that Puppet registers at its start is in one of these.
    USERS_OF_REGISTERED_TYPES = %w[
      puppet/pops/model/ast puppet/pops/loader/static_loader puppet/pops/types/type_parser
      puppet/pops/types/type_calculator puppet/pops/types/p_object_type puppet/pops/serialization/to_data_converter
      puppet/pops/serialization/to_stringified_converter
    ].freeze
    # These threads wait for a command or a timer, or take turns.
    HARMLESS_THREADS = %r{\Aragent/|/(timeout|open3)\.rb\z|/facter/custom_facts/core/execution/}.freeze

    def initialize(library, loader, gems, facter_conf)
      @library = library
      @loader = loader
      @gems = gems
      answer_for_rubygems
      answer_for_hocon(*facter_conf) if facter_conf
      postpone_syntax_types
      complete_for_indirections
      complete_for_reflection
      complete_for_threads
    end

    # A new resource type is announced to the loaders, which only the Puppet language needs.
    def loaders
      announced = []
      wrap(LOADERS, :register_runtime3_type) { |original| announced ? announced << original : original.call }
      lambda do
        loaders = yield
        due = announced.to_a
        announced = nil
        Puppet.override(loaders: loaders) { due.each(&:call) }
        loaders
      end
    end

    private

    # The block gets a proc that calls the real method, and the call's block and arguments.
    def wrap(path, name, instances: false, &wrapper)
      layer = Module.new do
        define_method(name) { |*arguments, &block| wrapper.call(-> { super(*arguments, &block) }, block, arguments) }
        ruby2_keywords(name)
      end
      @loader.when_defined(path) { |holder| (instances ? holder : holder.singleton_class).prepend(layer) }
    end

    def answer_for_rubygems
      wrap(GEM_SOURCE, :directories, instances: true) { |original| @gems.directories || original.call }
      wrap(GEM_SOURCE, :clear_paths, instances: true) { |original| @gems.directories || original.call }
    end

    # Loading the parser costs as much as the rest of Facter.
    def answer_for_hocon(path, text, parsed)
      wrap(HOCON, :load) do |original, _, arguments|
        is_same = arguments == [path] && File.file?(path) && File.binread(path) == text
        is_same ? Marshal.load(parsed) : original.call # rubocop:disable Security/MarshalLoad -- from the index
      end
    end

    def postpone_syntax_types
      postponed = nil
      is_due = false
      wrap(MODEL, :register_pcore_types) { |original| is_due ? original.call : postponed = original }
      @loader.after(*USERS_OF_REGISTERED_TYPES) do
        next if is_due

        is_due = true
        postponed&.call
      end
    end

    # An indirection is known by its name only once its model is loaded.
    def complete_for_indirections
      %i[instance model].each do |name|
        wrap(INDIRECTION, name) do |original|
          original.call || completed('an indirection is looked up by its name', original)
        end
      end
      wrap(INDIRECTION, :instances) { |original| completed('indirections are listed', original) }
    end

    def complete_for_reflection
      wrap('ObjectSpace', :each_object) { |original| completed('ObjectSpace is searched', original) }
      wrap('Class', :subclasses, instances: true) { |original| completed('subclasses are listed', original) }
    end

    # Another thread could meet a part that is half loaded.
    def complete_for_threads
      before_thread = proc do |original, block|
        file, = block&.source_location
        file&.match?(HARMLESS_THREADS) ? original.call : completed('a thread is started', original)
      end
      %i[new start fork].each { |name| wrap('Thread', name, &before_thread) }
    end

    def completed(reason, original)
      @library.complete(reason) unless @loader.busy?
      original.call
    end
  end
end
