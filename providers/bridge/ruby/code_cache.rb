# frozen_string_literal: true

module Ragent
  # Keeps the bytecode of the files that Ruby loads, since compiling is much of a run. It holds no values:
  # each file still runs afresh, and one that has changed is compiled again.
  class CodeCache
    Bytecode = RubyVM::InstructionSequence

    # The bytes are freed at once, since the garbage collector may not run for long.
    def self.decode(binary)
      Bytecode.load_from_binary(binary)
    ensure
      binary.clear
    end

    def initialize(directory)
      @file = CacheFile.new(File.join(directory, 'bytecode'))
      @added = {}
    end

    # Has Ruby load all files through this cache. The block may give other code for a file, and is told
    # whether that is for a `load`, as against a `require`.
    def install(&substitute)
      cache = self
      Bytecode.define_singleton_method(:load_iseq) do |file|
        next Bytecode.compile('') if cache.registering?(file)

        substitute.call(file, caller_locations(1, 1).first.base_label == 'load') || cache.compiled(file)
      end
      $LOADED_FEATURES.define_singleton_method(:<<) { |file| cache.register(file) ? self : super(file) }
    end

    # Puppet appends each plugin to $LOADED_FEATURES, after which Ruby 3.1 resolves the real path of every entry again.
    # Requiring the file with no code in it has the same effect at no cost.
    def register(file)
      return false unless file.is_a?(String) && file.start_with?('/') && file.end_with?('.rb') && File.file?(file)

      @registering = file
      Kernel.require(file)
    ensure
      @registering = nil
    end

    def registering?(file)
      file == @registering
    end

    # With nil, Ruby compiles the file itself, and reports what is wrong with it.
    def compiled(file)
      stamp = CacheFile.stamp(file)
      stamp && fetch(file, stamp, keep: CacheFile.settled?(stamp)) { Bytecode.compile_file(file) }
    rescue StandardError, ScriptError
      nil
    end

    # One of the bridge's own sources, which are in no file.
    def compiled_source(name, source, digest)
      fetch(name, digest, keep: true) { Bytecode.compile(source, name, name) }
    end

    def save
      return if @added.empty?

      current = @file.keys.reject { |key| key.start_with?('/') && CacheFile.stamp(key) != @file.stamp_of(key) }
      entries = current.to_h { |key| [key, [@file.stamp_of(key), @file[key]]] }
      @file.replace(entries.select { |_, (_, binary)| binary }.merge(@added))
    end

    private

    def fetch(key, stamp, keep:)
      binary = @file[key] if @file.stamp_of(key) == stamp
      return CodeCache.decode(binary) if binary

      code = yield
      @added[key] = [stamp, code.to_binary] if keep
      code
    end
  end
end
