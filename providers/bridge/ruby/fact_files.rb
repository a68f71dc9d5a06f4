# frozen_string_literal: true

module Ragent
  # Loads each fact file once, but not those that have a native equivalent in the agent.
  class FactFiles
    # The file that is being loaded, and the files that have to run despite their native equivalent.
    attr_reader :current, :redone

    def initialize(directories, equivalents, &loader)
      @all = directories.uniq.flat_map { |dir| Dir.glob('*.rb', base: dir).sort.map { |name| File.join(dir, name) } }
      # Facter's own library lies among them.
      @all.reject! { |file| file.match?(%r{/(config|version)\.rb\z}) && File.exist?("#{File.dirname(file)}.rb") }
      @equivalents = equivalents
      @pending = @all - equivalents.map { |equivalent| equivalent['file'] }
      @loader = loader
      @redone = []
    end

    def pending
      @pending.dup
    end

    def load_all
      load_one(@pending.first) until @pending.empty?
    end

    def load_named(name)
      @pending.select { |file| File.basename(file, '.rb') == name }.each { |file| load_one(file) }
    end

    # Another file defines this fact, so an equivalent that gives or reads it no longer holds. Its own file takes its
    # usual place in the order, which decides between equal weights. Returns the facts that the agent gave for it.
    def redefine(name)
      stale, @equivalents = @equivalents.partition { |native| (native['provides'] + native['reads']).include?(name) }
      files = stale.map { |equivalent| equivalent['file'] }
      @redone += files
      @pending = @all & (@pending + files)
      earlier = @all.take_while { |file| file != @current }
      (files & earlier).each { |file| load_one(file) }
      stale.flat_map { |equivalent| equivalent['provides'] }
    end

    private

    def load_one(file)
      outer = @current
      @current = file
      @loader.call(file) if @pending.delete(file)
    ensure
      @current = outer
    end
  end
end
