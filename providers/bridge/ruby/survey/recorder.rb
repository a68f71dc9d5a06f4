# frozen_string_literal: true

module Ragent
  # Notes which file requires which while Puppet loads, and what each does to modules. Its hooks stay for good,
  # so it needs a process of its own.
  class Recorder
    # One `require`. It has no path if it loaded nothing. `on_demand` is for one that a method makes.
    Load = Struct.new(:parent, :path, :on_demand)
    # `target` is the module `holder`, or its singleton class. `detail` is a name or a mixin.
    Effect = Struct.new(:load, :kind, :holder, :target, :detail)

    # In the order in which they began.
    attr_reader :loads, :effects
    # The names that were required with success, and each autoload's module, constant and name.
    attr_reader :required, :autoloads

    def initialize
      @loads = []
      @effects = []
      @required = {}
      @autoloads = []
      @claimed = $LOADED_FEATURES.to_h { |path| [path, true] }
      @state = ModuleState.new
    end

    def record(&block)
      watch_requires
      watch_methods
      watch_constants
      watch_mixins
      trace = TracePoint.new(:class, :end, :call) { |event| @state.trace(event) }
      trace.enable(&block)
    end

    def note(kind, holder, target, detail = nil)
      kind = :object unless Module === holder # rubocop:disable Style/CaseEquality -- it may be a BasicObject
      @effects << Effect.new(@current, kind, holder, target, detail) if @current
    end

    def loading(name)
      return yield if @required.key?(name)

      begin
        load = enter
        known = $LOADED_FEATURES.size
        is_new = yield
        load.path = $LOADED_FEATURES.last if is_new
        @required[name] = load.path
        claim(load, $LOADED_FEATURES.drop(known))
        is_new
      ensure
        note_changes
        @current = load.parent
      end
    end

    private

    def enter
      note_changes
      @current = Load.new(@current, nil, @current && in_method?)
      @loads << @current
      @current
    end

    def in_method?
      requirer = caller_locations(1, 12).find { |frame| !frame.path.start_with?('ragent/') }
      !requirer.nil? && !requirer.base_label.match?(/\A<|\Asingleton class\z/)
    end

    def note_changes
      @state.changed.each { |holder| note(:change, holder, holder) }
      note(:global, Object, Object) unless @globals == global_variables.size
      @globals = global_variables.size
    end

    # What a C extension requires passes no hook.
    def claim(load, paths)
      paths.each do |path|
        @loads << Load.new(load, path) unless @claimed[path] || path == load.path
        @claimed[path] = true
      end
    end

    def watch_requires
      recorder = self
      Requires.intercept { |name, &original| recorder.loading(name, &original) }
    end

    def watch_methods
      recorder = self
      Module.define_method(:method_added) { |name| recorder.note(:method, self, self, name) }
      BasicObject.define_method(:singleton_method_added) do |name|
        recorder.note(:method, self, class << self; self; end, name)
      end
      Module.define_method(:method_removed) { |_| recorder.note(:change, self, self) }
      Module.define_method(:method_undefined) { |_| recorder.note(:change, self, self) }
    end

    # For all other constants, Ruby itself knows the file.
    def watch_constants
      recorder = self
      before(:const_set) { |holder, name| recorder.note(:constant, holder, holder, name.to_sym) }
      before(:remove_const) { |holder| recorder.note(:change, holder, holder) }
      before(:private_constant) do |holder, *names|
        names.each { |name| recorder.note(:private_constant, holder, holder, name.to_sym) }
      end
      before(:autoload) do |holder, name, path|
        recorder.note(:constant, holder, holder, name.to_sym) unless holder.const_defined?(name, false)
        recorder.autoloads << [holder, name.to_sym, File.path(path)]
      end
      TOPLEVEL_BINDING.receiver.define_singleton_method(:autoload) { |name, path| Object.autoload(name, path) }
    end

    def watch_mixins
      recorder = self
      before(:append_features) { |mixin, holder| recorder.note(:mixin, holder, holder, mixin) }
      before(:prepend_features) { |_, holder| recorder.note(:change, holder, holder) }
      before(:extend_object) do |mixin, holder|
        recorder.note(:mixin, holder, holder.singleton_class, mixin) if holder.is_a?(Module)
      end
    end

    def before(name, &hook)
      original = Module.instance_method(name)
      Module.define_method(name) do |*arguments|
        hook.call(self, *arguments)
        original.bind_call(self, *arguments)
      end
    end
  end
end
