# frozen_string_literal: true

module Ragent
  # Loads each part of the library when it is first used, and until then makes it look loaded.
  #
  # A part runs after the one that requires it has begun, as it does in the whole library. All else that it can need
  # came before it there, so the order of use can't make a circle that the whole library doesn't have.
  class Loader
    # `files` has the bytecode of the library as it was when the run began, even if the run then upgrades it.
    # The block is given a part that fails to load, and the error.
    def initialize(index, files, &on_failure)
      @on_failure = on_failure
      @index = index
      @sources = index.sources
      @files = files
      @stubs = Stubs.new { |part| load_part(part) }
      @started = Array.new(@sources.size, false)
      @stack = []
      # The parts that follow one that has begun, and the stubs for modules that such a one is about to define.
      @due = []
      @awaited = {}
      @followers = followers
      @hooks = {}
      @hooked_in = {}
      @callbacks = {}
      @ready = []
    end

    def start
      begin_part(nil)
      without_interruption { settle }
    end

    # Runs the block when one of these files has been loaded, and nothing is half loaded any more.
    def after(*names, &block)
      files = names.filter_map { |name| file_named(name) }
      return yield if files.any? { |file| @started[file] }

      files.each { |file| (@callbacks[file] ||= []) << block }
    end

    # Hands a module to the block before any other part uses it.
    def when_defined(path, &block)
      holder = existing_module(path)
      return yield(holder) if holder

      (@hooks[path] ||= []) << block
      (@hooked_in[@index.owners.fetch(path, :none)] ||= {})[path] = []
    end

    def started?(name)
      @started[file_named(name)]
    end

    def busy?
      !@stack.empty?
    end

    def count
      @started.count(true)
    end

    def load_all
      @sources.each_index { |file| load_file(file) }
    end

    # What `require` is to return, or nil if the name is not one of the library's.
    def require_name(name)
      return @stubs.autoload(name) if @stubs.feature?(name)

      file = @index.names[name]
      return unless file

      place_stubs
      return false if @started[file] || !(needed_now?(file) || name.end_with?('.so'))

      load_file(file)
      true
    end

    # The code for a file that Ruby is about to load, or nil if it is not one of the library's. A `require` that
    # has passed no hook must not run it a second time, but a `load` must.
    def code_for(path, is_load)
      file = @index.names[path]
      return unless file

      is_ours = path == @requiring
      @requiring = nil
      load_file(file) unless is_ours
      is_ours || is_load ? bytecode(path) : CodeCache::Bytecode.compile('')
    end

    def load_part(part)
      return if @started[part]

      without_interruption do
        within = @sources[part].within
        load_part(within) if within && !@started[within]
        run_part(part) unless @started[part]
        settle
      end
    end

    private

    def file_named(name)
      @sources.index { |source| source.name == name }
    end

    def followers
      @sources.each_with_index.with_object({}) do |(source, part), by_leader|
        source.follows&.each { |leader| (by_leader[leader] ||= []) << part }
      end
    end

    def needed_now?(file)
      part = @sources[file].part
      @started[part] || @sources[part].eager || @due.include?(part) || autoloading?(file)
    end

    # Once the library's own autoload has taken a stub's place, a `require` may be that autoload.
    def autoloading?(file)
      @sources[file].autoloads&.any? do |path, name|
        holder = existing_module(path)
        holder && !@stubs.feature?(holder.autoload?(name, false))
      end
    end

    def load_file(file)
      load_part(@sources[file].part)
      run(file) unless @started[file]
    end

    def run_part(part)
      @stack << part
      begin_part(part)
      @stubs.replace(part) { run(part) }
      place_stubs
      @ready.concat(@callbacks.delete(part).to_a)
    rescue StandardError, ScriptError => e
      @on_failure.call(@sources[part], e)
    ensure
      @stack.pop
    end

    def begin_part(part)
      @awaited.merge!(@hooked_in.fetch(part, {}), @index.stubs_in(part))
      @due = (@due | @followers[part]).sort if @followers.key?(part)
      place_stubs unless part
    end

    def run(file)
      @started[file] = true
      path = @sources[file].path
      # Ruby has to know that it is being required.
      return Kernel.require(@requiring = path) if @sources[file].autoloads || !path.end_with?('.rb')

      bytecode(path).eval
    end

    def bytecode(path)
      binary = @files[path]
      binary ? CodeCache.decode(binary) : CodeCache::Bytecode.compile_file(path)
    end

    # A follower may need the part that is being loaded, unless it ends before that begins in the whole library.
    def settle
      @due.reject! { |part| @started[part] }
      while (part = @due.find { |follower| @stack.empty? || @sources[follower].last < @stack.last })
        load_part(@due.delete(part))
      end
      @ready.shift.call while @stack.empty? && !@ready.empty?
    end

    def place_stubs
      @awaited.delete_if do |path, stubs|
        holder = existing_module(path)
        next unless holder

        stubs.each { |stub| place_stub(holder, *stub) }
        @hooks.delete(path)&.each { |hook| hook.call(holder) }
        true
      end
    end

    def place_stub(holder, part, kind, name, is_public = nil)
      return if @started[part]

      path = @sources[part].path
      case kind
      when :constant then @stubs.add_constant(part, holder, name, path.end_with?('.rb') ? nil : path)
      when :instance then @stubs.add_method(part, holder, name, is_public)
      when :singleton then @stubs.add_method(part, holder.singleton_class, name, is_public)
      end
    end

    def existing_module(path)
      path.split('::').reduce(Object) do |outer, name|
        break if outer.autoload?(name, false) || !outer.const_defined?(name, false)

        outer.const_get(name, false)
      end
    end

    # A plugin's timeout must not leave a part half loaded. Nearly all that loading makes is kept, so collecting
    # garbage meanwhile would be wasted.
    def without_interruption(&block)
      was_off = GC.disable
      Thread.handle_interrupt(Exception => :never, &block)
    ensure
      GC.enable unless was_off
    end
  end
end
