# frozen_string_literal: true

module Ragent
  # Does without RubyGems for as long as the index tells what it would do. Its start costs more than Puppet's core.
  class LazyGems
    # One of Puppet's package providers requires this as soon as it is loaded.
    LIST_COMMAND = 'rubygems/commands/list_command'

    def initialize(gems)
      @gems = gems
      @active = gems.active.dup
      @is_loaded = false
      @postponed = []
      @stubs = Stubs.new { load }
      add_stubs
    end

    def feature?(name)
      @stubs.feature?(name)
    end

    def autoload(name)
      @stubs.autoload(name)
    end

    # Each gem's `lib`, where Puppet looks for plugins. Nil if RubyGems must be asked.
    def directories
      @gems.directories unless @is_loaded || changed?
    end

    # The block is Ruby's `require`, which is RubyGems' once that is loaded.
    def require_name(name)
      return false if name == 'rubygems'

      return postpone(name) if name == LIST_COMMAND && !@is_loaded

      load if name.start_with?('rubygems/')
      return yield if @is_loaded || name.start_with?('/')

      gems = gems_with(name)
      load unless gems.empty? || (gems.one? && gems.first.last)
      begin
        yield
      rescue LoadError => e
        raise if @is_loaded || e.path != name || (gems.empty? && !changed?)

        changed? ? load : activate(*gems.first)
        yield
      end
    end

    def load
      return if @is_loaded

      @is_loaded = true
      Object.send(:remove_method, :gem)
      @stubs.replace(:rubygems) { Kernel.require('rubygems') }
      @active.each { |name, version| Gem::Specification.find_all_by_name(name, version).first&.activate }
      @postponed.each { |name| require name }
    end

    private

    def postpone(name)
      @postponed << name
      %i[Commands StreamUI].each { |constant| @stubs.add_constant(:rubygems, Gem, constant) }
      true
    end

    def add_stubs
      gem = Object.const_set(:Gem, Module.new)
      gem.autoload(:Version, @gems.version_file)
      gem.autoload(:Deprecate, File.join(File.dirname(@gems.version_file), 'deprecate.rb'))
      (@gems.constants - [:Deprecate]).each { |name| @stubs.add_constant(:rubygems, gem, name) }
      @gems.methods_of_gem.each { |name| @stubs.add_method(:rubygems, gem.singleton_class, name, true) }
      lazy_gems = self
      Object.define_method(:gem) do |*arguments|
        lazy_gems.load
        gem(*arguments)
      end
      Object.send(:private, :gem)
    end

    # A resource may have installed one.
    def changed?
      @gems.stamps.any? { |directory, stamp| CacheFile.stamp(directory) != stamp }
    end

    def gems_with(name)
      @gems.inactive.fetch(name[%r{\A[^/.]*}], []).select do |gem_name, _, directories|
        files = directories.product(['', '.rb', '.so']).map { |directory, suffix| "#{directory}/#{name}#{suffix}" }
        !@active.key?(gem_name) && files.any? { |file| File.file?(file) }
      end
    end

    def activate(name, version, directories, _is_plain)
      @active[name] = version
      $LOAD_PATH.insert($LOAD_PATH.index(RbConfig::CONFIG['sitelibdir']) || 0, *directories)
    end
  end
end
