# frozen_string_literal: true

module Ragent
  # Divides the files that Puppet loads into parts, each of which can be loaded by itself.
  class Parts
    # Each file of these is a part.
    BY_FILE = %w[puppet facter concurrent hocon fast_gettext locale semantic_puppet].freeze
    # Each of these is one part. A library on neither list is loaded as soon as it is required.
    AS_A_WHOLE = %w[
      base64 benchmark cgi csv date deep_merge delegate digest erb etc fcntl fileutils find forwardable io ipaddr logger
      net open3 openssl optparse ostruct pathname pp prettyprint prime pson psych racc random resolv ripper scanf
      securerandom set shellwords singleton socket stringio strscan syslog tempfile time timeout tmpdir tsort uri yaml
      zlib
    ].freeze
    # These need nothing from the file that happens to require them first, which is a costly one.
    INDEPENDENT = %w[puppet/parser/functions puppet/resource/type puppet/ssl/openssl_loader].freeze

    # Each is a Library::Index::Source. A file is known by its position here.
    attr_reader :sources
    # By a module's id and a constant: the part that the library's own autoload has loaded for it.
    attr_reader :autoloaded

    def initialize(recorder)
      @sources = []
      @by_load = {}.compare_by_identity
      @by_path = {}
      @autoloaded = {}
      @directories = $LOAD_PATH.map { |directory| real_path(directory.to_s) }.sort_by(&:size).reverse
      recorder.loads.each { |load| add(load) }
      @names = recorder.required.to_h { |name, path| [name, @by_path[path || resolve(name)]] }.compact
      recorder.autoloads.each { |autoload| note_autoload(*autoload) }
    end

    # The file that each spelling in a `require` stands for.
    def names
      @names.merge(@by_path)
    end

    # The part that a load belongs to. Nil for RubyGems.
    def of_load(load)
      file = @by_load[load]
      file && @sources[file].part
    end

    def of_path(path)
      file = @by_path[path]
      file && @sources[file].part
    end

    private

    def add(load)
      requirer = @by_load[load.parent]
      return @by_load[load] = requirer unless load.path

      name = name_of(load.path)
      return if library_of(name) == 'rubygems'

      @by_load[load] = @by_path[load.path] = @by_path[real_path(load.path)] = @sources.size
      @sources << source(load, name, requirer && @sources[requirer])
      note_end(load)
    end

    def note_end(load)
      while load
        file = @by_load[load]
        @sources[file].last = @sources.size - 1 if file
        load = load.parent
      end
    end

    def note_autoload(holder, constant, name)
      return unless @names.key?(name) && holder.const_defined?(constant, false) && !holder.autoload?(constant, false)

      source = @sources[@names[name]]
      (source.autoloads ||= []) << [holder.name.to_s, constant]
      @autoloaded[[holder.__id__, constant]] = source.part
    end

    def source(load, name, requirer)
      path = load.path
      library = library_of(name)
      is_inner = requirer && same_library?(name, library_of(requirer.name))
      return Index::Source.new(path, name, requirer.part) if is_inner && !BY_FILE.include?(library)

      is_known = BY_FILE.include?(library) || AS_A_WHOLE.include?(library)
      # Facter has a method that requires all its files.
      is_needed = load.on_demand && library != 'facter'
      within = requirer.part if is_inner
      within = @sources.index { |source| source.name == library } if INDEPENDENT.include?(name)
      Index::Source.new(path, name, @sources.size, within, is_needed || !is_known)
    end

    # An extension is named after its library, as date_core is.
    def same_library?(name, library)
      library_of(name) == library || name == "#{library}_core"
    end

    def library_of(name)
      name.start_with?('puppet/external/pson/') ? 'pson' : name[%r{\A[^/]*}]
    end

    def name_of(path)
      directory = @directories.find { |candidate| path.start_with?("#{candidate}/") }
      path.delete_prefix("#{directory}/").sub(/\.\w+\z/, '')
    end

    def resolve(name)
      $LOAD_PATH.resolve_feature_path(name)&.last
    rescue LoadError
      nil
    end

    def real_path(path)
      File.realpath(path)
    rescue SystemCallError
      path
    end
  end
end
