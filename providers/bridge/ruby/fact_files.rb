# frozen_string_literal: true

module Ragent
  # Loads each fact file once, but not those that the agent has stood in for.
  class FactFiles
    # The file that is being loaded, and the files that have to run although the agent stood in for them.
    attr_reader :current, :redone

    def initialize(directories, stand_ins, &loader)
      @all = directories.uniq.flat_map { |dir| Dir.glob('*.rb', base: dir).sort.map { |name| File.join(dir, name) } }
      # Facter's own library lies among them.
      @all -= $LOADED_FEATURES.grep(%r{/facter/(config|version)\.rb\z})
      @stand_ins = stand_ins
      @pending = @all - stand_ins.map { |stand_in| stand_in['file'] }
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

    # Another file defines this fact, so a stand-in that gives or reads it no longer holds. Its own file takes its
    # usual place in the order, which decides between equal weights. Returns the facts that the agent gave for it.
    def redefine(name)
      stale, @stand_ins = @stand_ins.partition { |it| it['provides'].include?(name) || it['reads'].include?(name) }
      files = stale.map { |stand_in| stand_in['file'] }
      @redone += files
      @pending = @all & (@pending + files)
      (files & @all.take_while { |file| file != @current }).each { |file| load_one(file) }
      stale.flat_map { |stand_in| stand_in['provides'] }
    end

    private

    def load_one(file)
      outer = @current
      @loader.call(@current = file) if @pending.delete(file)
    ensure
      @current = outer
    end
  end
end
