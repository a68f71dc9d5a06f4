# frozen_string_literal: true

module Ragent
  # Puppet's objects for the whole catalog. Only some are managed here; the rest are there to be looked at.
  class Catalog
    attr_reader :graph

    def initialize(runtime, functions, wire)
      @runtime = runtime
      @edits = Edits.new(runtime, wire)
      @conversion = Conversion.new(runtime, functions)
      @graph = Puppet::Resource::Catalog.new(Puppet[:certname], runtime.environment).extend(LazyGraph)
      @graph.catalog_format = 1
      @graph.host_config = true
      # By reference: the parameters that each object was made from, and the objects that Ruby manages.
      @sources = {}
      @managed = {}
      # The references of those that could not be made.
      @unreadable = []
    end

    def add_all(resources)
      resources.each { |json| @graph.postpone(json['type'], json['title']) { add_neighbour(json) } }
    end

    # The object for a resource that Ruby manages.
    def fetch(json)
      @managed[reference(json)] || manage(json)
    end

    # Makes the object afresh if its parameters have changed, as they do once Deferred values are known.
    def manage(json)
      @graph.make(json['type'])
      known = @sources[reference(json)]
      resource = [:generated, source(json)].include?(known) && @graph.resource(json['type'], json['title'])
      resource ||= add(json)
      resource.finish
      @managed[reference(json)] = resource
    end

    # For an invalid resource: an object without the parameter at fault, else without any, else nil. It is in no graph.
    def nearest_valid(json)
      fetch(json)
    rescue StandardError, ScriptError
      given = json['parameters']
      subsets = given.keys.map { |dropped| given.reject { |name, _| name == dropped } } << {}
      subsets.lazy.filter_map { |kept| convert_or_nil(json.merge('parameters' => kept)) }.first
    end

    def managed
      @managed.values
    end

    def managed?(resource)
      @managed[resource.ref].equal?(resource)
    end

    # Takes in a resource that another has made, and says whether it is new.
    def adopt(resource)
      return false if @graph.resource(resource.ref)

      spare_unreadable(resource)
      @graph.add_resource(resource)
      resource.finish
      @sources[resource.ref] = :generated
      @managed[resource.ref] = resource
      true
    end

    def check_edits(editor)
      @edits.check(editor) { |edited| managed?(edited) }
    end

    private

    def convert_or_nil(json)
      @conversion.convert(json, @graph)
    rescue StandardError, ScriptError
      nil
    end

    def add_neighbour(json)
      return if @sources.key?(reference(json))

      @unreadable << reference(json) if deferred_name?(@runtime.quietly { @edits.watch(add(json)) })
    rescue StandardError, ScriptError, SystemExit
      # If Ruby is to manage it, the error comes up again when it is validated.
      @unreadable << reference(json)
    end

    def deferred_name?(resource)
      resource.name.class.respond_to?(:_pcore_type)
    end

    # What an invalid resource stands for on the host is unknown, so any instance of its type may be that one.
    def spare_unreadable(resource)
      return unless resource.deleting?

      invalid = @unreadable.find { |other| other.downcase.start_with?("#{resource.type}[") }
      raise "Nothing of type #{resource.type} is purged while #{invalid} is invalid" if invalid
    end

    def reference(json)
      "#{json['type']}[#{json['title']}]"
    end

    def source(json)
      json.values_at('parameters', 'postponed')
    end

    def add(json)
      resource = @conversion.convert(json, @graph)
      old = @graph.resource(resource.ref)
      @graph.remove_resource(old) if old && old.ref == resource.ref
      @graph.add_resource(resource)
      @sources[reference(json)] = source(json)
      resource
    end
  end
end
