# frozen_string_literal: true

module Ragent
  # What a Survey has found out about the host's library. It holds no value that a plugin has computed.
  class Index
    # A file that Puppet loads. Files and parts are known by their positions in `sources`; a part by its first file's.
    # That one also has:
    # - `within`: the part of the same library that requires it, and so is to be loaded first;
    # - `eager`: whether a `require` loads it, as against its first use;
    # - `follows`: the parts that it changes, and so is loaded with.
    # Each has the `last` file that is loaded before it ends, and perhaps `autoloads`: the modules and constants for
    # which the library itself has an autoload of this file.
    Source = Struct.new(:path, :name, :part, :within, :eager, :follows, :last, :autoloads)
    # The active gems' versions, every gem's `lib`, the other gems by what they hold, what the module Gem has,
    # the file of Gem::Version, and the stamps of the directories that list the gems.
    Gems = Struct.new(:active, :directories, :inactive, :constants, :methods_of_gem, :version_file, :stamps)
    # The variables that decide which files Ruby and RubyGems find.
    ENVIRONMENT = /\A(RUBYLIB|RUBYOPT|RUBYGEMS_|GEM_|XDG_DATA_HOME|BUNDLE|DEBIAN_DISABLE_RUBYGEMS)/.freeze

    # Why the library can't be loaded in parts. With one, the index says nothing else about it.
    attr_accessor :refusal
    # The index holds only while these paths have these stamps.
    attr_accessor :watched, :stamps
    attr_accessor :sources, :names, :stubs, :gems
    # By the name of each module that Postponements wraps: the part that defines it.
    attr_accessor :owners
    # The text of facter.conf, and what Hocon makes of it. Nil if that depends on more than the text.
    attr_accessor :facter_conf
    # How loading the whole library leaves the process.
    attr_accessor :load_path, :preloaded, :max_groups

    class << self
      # What the index depends on beside files. `digest` is that of the bridge's sources.
      def key(digest)
        [digest, home, $LOAD_PATH, ENV.select { |name, _| name.b.match?(ENVIRONMENT) }.sort].inspect.b
      end

      # Nil unless the file has one that still holds.
      def read(file, key)
        bytes = file['index'] if file.stamp_of('index') == key
        index = Marshal.load(bytes) if bytes # rubocop:disable Security/MarshalLoad -- CacheFile has checked it
        index if index&.current?
      end

      private

      def home
        Dir.home
      rescue ArgumentError
        nil
      end
    end

    def current?
      watched.map { |path| CacheFile.stamp(path) }.join(',') == stamps
    end

    # By the name of each of a part's modules, the stubs that other parts need there.
    def stubs_in(part)
      stubs.key?(part) ? Marshal.load(stubs[part]) : {} # rubocop:disable Security/MarshalLoad -- as the index itself
    end
  end
end
