# frozen_string_literal: true

module Ragent
  # The host's Facter and Puppet: in parts as plugins use them, or else whole.
  class Library
    ENTRIES = %w[json facter puppet].freeze

    # Why all of it is loaded, if it is.
    attr_reader :reason_for_whole

    # `reason_for_whole` is the agent's, or empty.
    def initialize(wire, cache_directory, code_cache, digest, reason_for_whole)
      @wire = wire
      @code_cache = code_cache
      @path = File.join(cache_directory, 'library')
      @key = Index.key(digest)
      @reason_for_whole = reason_for_whole.empty? ? obstacle : reason_for_whole
      @reason_for_whole ? open_whole : open_in_parts
    end

    def in_parts?
      !@loader.nil?
    end

    def load(name)
      raise @failures[name] if @failures&.key?(name)

      in_parts? ? @loader.load_part(@index.names[name]) : nil
    end

    def has?(name)
      !@failures&.key?(name)
    end

    # The block sets Puppet up. In parts, it runs once something has used Puppet, and before that goes on.
    # `directories` are those that it may add to the load path.
    def on_puppet(directories, &block)
      @later_directories = directories
      in_parts? ? @loader.after('puppet', &block) : has?('puppet') && yield
    end

    # Loads what is left.
    def complete(reason)
      return if @reason_for_whole

      @reason_for_whole = reason
      Costs.note_load(:whole)
      @gems.load
      @loader.load_all
    end

    # The block makes Puppet's loaders of types and functions. Returns them, or a proc that will.
    def loaders(&block)
      in_parts? ? @postponements.loaders(&block) : yield
    end

    def usage
      { whole: @reason_for_whole, loaded: @loader&.count, total: @index&.sources&.size }
    end

    def save
      @code_cache&.save
    end

    private

    # Reads the index, which may have to be made first.
    def obstacle
      return "Ruby #{RUBY_VERSION} is not one of 3.1 to 3.4" unless RUBY_VERSION.match?(/\A3\.[1-4]\./)
      return 'RubyGems was loaded before ragent had a say' if defined?(Gem)

      read_index
      if !@index && File.writable?(File.dirname(@path))
        Costs.charge(:index) { Survey.in_child_process(@files, @key) }
        read_index
      end
      @index ? @index.refusal : 'the library has only just changed, or its index could not be written'
    end

    def read_index
      @files = CacheFile.new(@path)
      @index = Index.read(@files, @key)
    end

    # Nearly all that loading makes is kept, so collecting garbage meanwhile would be wasted.
    def open_whole
      @failures = {}
      GC.disable
      @code_cache&.install { nil }
      require 'rubygems'
      ENTRIES.each { |name| require_whole(name) }
    ensure
      GC.enable
    end

    # A missing library is named when it is needed.
    def require_whole(name)
      require name
    rescue LoadError => e
      @failures[name] = "#{RbConfig.ruby} has no Puppet or OpenVox library (#{e.message})"
    rescue StandardError, ScriptError => e
      @failures[name] = e.message
    end

    def open_in_parts
      $LOAD_PATH.replace(@index.load_path)
      # Puppet sets this in a part that waits for OpenSSL.
      Process.maxgroups = @index.max_groups
      @loader = Loader.new(@index, @files) { |source, error| give_up(source.path, error) }
      @gems = LazyGems.new(@index.gems)
      @code_cache.install { |path, is_load| @loader.code_for(path, is_load) }
      @index.preloaded.each { |path| Kernel.require(path) }
      Requires.intercept { |name, &original| require_name(name, &original) }
      @postponements = Postponements.new(self, @loader, @gems, @index.facter_conf)
      @loader.start
    rescue StandardError, ScriptError => e
      give_up('the index', e)
    end

    def require_name(name, &original)
      return @gems.autoload(name) if @gems.feature?(name)

      answer = @loader.require_name(name)
      answer.nil? ? require_other(name, &original) : answer
    end

    # Puppet's set-up adds to the load path.
    def require_other(name, &original)
      @gems.require_name(name, &original)
    rescue LoadError => e
      raise if e.path != name || @loader.started?('puppet') || !later_on_load_path?(name)

      load('puppet')
      retry
    end

    def later_on_load_path?(name)
      @later_directories.to_a.any? { |directory| File.file?("#{directory}/#{name.delete_suffix('.rb')}.rb") }
    end

    # A plugin could rescue the error, and go on with half a library. The agent asks a new process.
    def give_up(what, error)
      @index.refusal = "#{what} could not be loaded by itself (#{Session.explain(error)})"
      @files.replace('index' => [@key, Marshal.dump(@index)])
      @wire.write_without_library(needs_whole: @index.refusal)
      exit!(1)
    end
  end
end
