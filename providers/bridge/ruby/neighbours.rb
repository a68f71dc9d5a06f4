# frozen_string_literal: true

module Ragent
  # The catalog's resources that have no object in Ruby yet, and which of them a look-up could find.
  class Neighbours
    # These of Puppet's own types find a resource only by its title, its aliases and this parameter.
    NAMEVARS = {
      'file' => 'path', 'exec' => 'command', 'package' => 'name', 'service' => 'name', 'user' => 'name',
      'group' => 'name'
    }.freeze

    # The block adds a resource to the graph.
    def initialize(&make)
      @make = make
      # By type: the resources by their positions; and by a name, or by nil for any name, their positions.
      @waiting = {}
      @named = {}
    end

    def self.findable_by_name?(type)
      NAMEVARS.key?(type)
    end

    def add(json, position)
      type = json['type'].downcase
      (@waiting[type] ||= {})[position] = json
      names_of(type, json).each { |name| ((@named[type] ||= {})[name] ||= []) << position } if NAMEVARS.key?(type)
    end

    def make_type(type)
      @waiting.delete(type)&.each_value(&@make)
    end

    def make_all
      make_type(@waiting.keys.first) until @waiting.empty?
    end

    # Makes those that may answer to one of these names. False if there are none, made or not.
    def make_named(type, names)
      unless NAMEVARS.key?(type)
        make_type(type)
        return true
      end
      keys = [nil, *names.map { |name| key(type, name.to_s) }]
      positions = @named.fetch(type, {}).values_at(*keys).flatten.compact.sort
      positions.each { |position| @waiting[type]&.delete(position)&.then(&@make) }
      !positions.empty?
    end

    private

    def names_of(type, json)
      names = [json['title'], *json['parameters'].values_at('name', 'alias', NAMEVARS[type])].flatten.compact
      names.map { |name| key(type, name) if name.is_a?(String) }.uniq
    end

    # Equal for all names that Puppet could take for one, and for some more.
    def key(type, name)
      type == 'file' && name.start_with?('/') ? File.absolute_path(name.b.delete("\0").squeeze('/')).b : name.b
    end
  end
end
