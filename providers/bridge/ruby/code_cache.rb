# frozen_string_literal: true

module Ragent
  # Keeps the bytecode of the files that Ruby loads, since compiling Puppet is much of a run. It holds no values:
  # each file still runs afresh, and one that has changed is compiled again.
  class CodeCache
    FORMAT = 1

    def initialize(directory)
      require 'rbconfig'
      require 'zlib'
      @path = File.join(directory, 'bytecode')
      @header = "ragent bytecode #{FORMAT}, #{RUBY_DESCRIPTION}, #{stamp(RbConfig.ruby)&.join(' ')}\n".b
      @entries = read || {}
      @changed = false
      cache = self
      RubyVM::InstructionSequence.define_singleton_method(:load_iseq) { |file| cache.compiled(file) }
      $LOADED_FEATURES.define_singleton_method(:<<) { |file| cache.register(file) ? self : super(file) }
    end

    # Puppet appends each plugin to $LOADED_FEATURES, after which Ruby 3.1 resolves the real path of every entry again.
    # Requiring the file with no code in it has the same effect at no cost.
    def register(file)
      return false unless file.is_a?(String) && file.start_with?('/') && file.end_with?('.rb') && File.file?(file)

      @registering = file
      require(file)
    ensure
      @registering = nil
    end

    # With nil, Ruby compiles the file itself, and reports what is wrong with it.
    def compiled(file)
      return RubyVM::InstructionSequence.compile('') if file == @registering

      current = stamp(file)
      return unless current

      cached, binary = @entries[file]
      return RubyVM::InstructionSequence.load_from_binary(binary) if cached == current

      code = RubyVM::InstructionSequence.compile_file(file)
      remember(file, current, code)
      code
    rescue StandardError, ScriptError
      nil
    end

    def save
      return unless @changed

      body = Marshal.dump(@entries.select { |file, (cached, _)| stamp(file) == cached })
      temporary = "#{@path}.ragent-tmp"
      discard(temporary)
      File.open(temporary, 'wbx', 0o600) { |file| file.write(@header, "#{Zlib.crc32(body)}\n", body) }
      File.rename(temporary, @path)
    rescue SystemCallError
      discard(temporary)
    end

    private

    def discard(file)
      File.unlink(file)
    rescue SystemCallError
      nil
    end

    def stamp(file)
      stat = File.stat(file)
      [stat.ino, stat.size, stat.ctime.to_i, stat.ctime.nsec]
    rescue SystemCallError
      nil
    end

    # A file that has only just changed could change again within the same tick of the clock.
    def remember(file, stamp, code)
      _inode, _size, changed_at = stamp
      return if Time.now.to_i - changed_at < 2

      @entries[file] = [stamp, code.to_binary]
      @changed = true
    end

    # Ruby trusts bytecode blindly, so the file must be whole, and ours alone.
    def read
      File.open(@path, File::RDONLY | File::NOFOLLOW | File::NONBLOCK, binmode: true) do |file|
        next unless file.stat.file? && file.stat.owned? && file.stat.mode.nobits?(0o077) && file.gets == @header

        checksum = file.gets.to_i
        body = file.read
        Marshal.load(body) if Zlib.crc32(body) == checksum # rubocop:disable Security/MarshalLoad -- checked above
      end
    rescue SystemCallError
      nil
    end
  end
end
