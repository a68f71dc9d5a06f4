# frozen_string_literal: true

module Ragent
  # Loads the whole of the host's Puppet once, and writes the index by which later runs load it in parts.
  class Survey
    # The major versions of Puppet and OpenVox, and of Facter and OpenFact, that have been compared in parts and whole.
    PUPPET_VERSIONS = (7..9).freeze
    FACTER_VERSIONS = (4..6).freeze

    # If it fails, there is no index, and the whole library is loaded.
    def self.in_child_process(file, key)
      child = fork do
        [$stdout, $stderr].each { |stream| stream.reopen(File::NULL) }
        new.write(file, key)
      ensure
        exit!(0)
      end
      Process.wait(child)
    rescue SystemCallError
      nil
    end

    def write(file, key)
      started = Time.now
      index = survey
      stamps = index.watched.to_h { |path| [path, CacheFile.stamp(path)] }
      return unless stamps.each_value.all? { |stamp| CacheFile.settled?(stamp, started) }

      index.stamps = stamps.values.join(',')
      entries = @bytecode.slice(*index.watched).transform_values { |binary| [nil, binary] }
      file.replace(entries.merge('index' => [key, Marshal.dump(index)]))
    end

    def survey
      keep_bytecode
      index = Index.new
      index.preloaded = load_rubygems
      built_in = Definitions.methods_now
      recorder = Recorder.new
      index.refusal = load_puppet(recorder)
      parts = Parts.new(recorder)
      describe(index, parts, Definitions.new(recorder, parts, built_in)) unless index.refusal
      index.watched = watched_paths(parts)
      index
    end

    private

    def keep_bytecode
      bytecode = @bytecode = {}
      CodeCache::Bytecode.define_singleton_method(:load_iseq) do |path|
        compile_file(path).tap { |code| bytecode[path] = code.to_binary }
      end
    end

    # Returns the libraries that come with it.
    def load_rubygems
      before = $LOADED_FEATURES.dup
      require 'rubygems'
      ($LOADED_FEATURES - before).grep_v(%r{/rubygems(/|\.rb\z)})
    end

    # Returns why it can't be loaded in parts, if so.
    def load_puppet(recorder)
      GC.disable
      # Several extensions require digest, which only shows if it comes first.
      recorder.record { ['digest', *Library::ENTRIES].each { |name| require name } }
      return "Puppet #{Puppet.version} is not known to ragent" unless PUPPET_VERSIONS.cover?(Puppet.version.to_i)

      "Facter #{Facter.version} is not known to ragent" unless FACTER_VERSIONS.cover?(Facter.version.to_i)
    rescue StandardError, ScriptError => e
      "Puppet could not be loaded (#{e.message})"
    ensure
      GC.enable
    end

    def describe(index, parts, definitions)
      index.sources = parts.sources
      index.names = parts.names
      index.stubs = definitions.stubs.transform_values { |stubs| Marshal.dump(stubs) }
      index.owners = definitions.owners_by_name.slice(*Postponements::MODULES)
      index.load_path = $LOAD_PATH.map { |directory| String.new(directory.to_s) }
      index.gems = InstalledGems.describe
      index.max_groups = Process.maxgroups
      index.facter_conf = facter_conf
    end

    def facter_conf
      path = Facter::ConfigReader.send(:default_path)
      text = File.binread(path)
      parsed = Hocon.load(path)
      [path, text, Marshal.dump(parsed)] if File.binread(path) == text && !text.match?(/include|\$\{/)
    rescue StandardError
      nil
    end

    # Each file, and each directory in which a new file would hide one.
    def watched_paths(parts)
      subdirectories = parts.sources.flat_map { |source| directories_above(source.name) }.uniq
      directories = $LOAD_PATH.product(subdirectories).map { |parent, name| File.expand_path(name, parent) }
      files = $LOADED_FEATURES.select { |path| path.start_with?('/') }
      (files + $LOAD_PATH.map(&:to_s) + directories.select { |path| File.directory?(path) } + InstalledGems.paths).uniq
    end

    def directories_above(name)
      parent = File.dirname(name)
      parent == name ? [] : [parent, *directories_above(parent)]
    end
  end
end
