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
      @graph.make_with { |json| add_neighbour(json) }
      @graph.catalog_format = 1
      @graph.host_config = true
      # By reference: the parameters that each object was made from, and the objects that Ruby manages.
      @made_from = {}
      @managed = {}
      # The references of those that could not be made.
      @invalid = []
    end

    def add_all(resources)
      resources.each { |json| @graph.postpone(json) }
    end

    # The object for a resource that Ruby manages.
    def fetch(json)
      @managed[reference(json)] || manage(json)
    end

    # Makes the object afresh if its parameters have changed, as they do once Deferred values are known.
    def manage(json)
      @graph.make(json['type'])
      is_current = [:generated, inputs(json)].include?(@made_from[reference(json)])
      resource = @graph.resource(json['type'], json['title']) if is_current
      resource ||= add(json)
      resource.finish
      @managed[reference(json)] = resource
    end

    # For an invalid resource: an object without the parameter at fault, else without any, else nil. It is in no graph.
    def nearest_valid(json)
      fetch(json)
    rescue StandardError, ScriptError
      given = json['parameters']
      given.each_key do |suspect|
        resource = convert_with(json, given.reject { |name, _| name == suspect })
        return resource if resource
      end
      convert_with(json, {})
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

      refuse_unsafe_purge(resource)
      @graph.add_resource(resource)
      resource.finish
      @made_from[resource.ref] = :generated
      @managed[resource.ref] = resource
      true
    end

    def check_edits(editor)
      @edits.check(editor) { |edited| managed?(edited) }
    end

    private

    def convert_with(json, parameters)
      @conversion.convert(json.merge('parameters' => parameters), @graph)
    rescue StandardError, ScriptError
      nil
    end

    def add_neighbour(json)
      return if @made_from.key?(reference(json))

      resource = @runtime.quietly { @edits.watch(add(json)) }
      @invalid << reference(json) if deferred_name?(resource)
    rescue StandardError, ScriptError, SystemExit
      # If Ruby is to manage it, the error comes up again when it is validated.
      @invalid << reference(json)
    end

    def deferred_name?(resource)
      resource.name.class.respond_to?(:_pcore_type)
    end

    # What an invalid resource stands for on the host is unknown, so any instance of its type may be that one.
    def refuse_unsafe_purge(resource)
      return unless resource.deleting?

      @graph.make(resource.type)
      invalid = @invalid.find { |other| other.downcase.start_with?("#{resource.type}[") }
      raise "Nothing of type #{resource.type} is purged while #{invalid} is invalid" if invalid
    end

    def reference(json)
      "#{json['type']}[#{json['title']}]"
    end

    def inputs(json)
      json.values_at('parameters', 'postponed')
    end

    def add(json)
      resource = @conversion.convert(json, @graph)
      old = @graph.resource(resource.ref)
      @graph.remove_resource(old) if old && old.ref == resource.ref
      @graph.add_resource(resource)
      @made_from[reference(json)] = inputs(json)
      resource
    end
  end
end
