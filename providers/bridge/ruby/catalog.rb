# frozen_string_literal: true

module Ragent
  # Puppet's objects for the whole catalog. Only some are managed here; the rest are there to be looked at.
  class Catalog
    CONTAINERS = %w[Class Node Stage].freeze

    attr_reader :graph

    def initialize(runtime)
      @runtime = runtime
      @graph = Puppet::Resource::Catalog.new(Puppet[:certname], runtime.environment)
      @graph.catalog_format = 1
      @graph.host_config = true
      # By reference: the parameters that each object was made from, and the objects that Ruby manages.
      @sources = {}
      @managed = {}
    end

    def add_all(resources)
      resources.each do |json|
        next if @sources.key?(reference(json))

        @runtime.quietly { add(json) }
      rescue StandardError, ScriptError, SystemExit
        # If Ruby is to manage it, the error comes up again when it is validated.
        next
      end
    end

    # The object for a resource that Ruby manages.
    def fetch(json)
      @managed[reference(json)] || manage(json)
    end

    # Makes the object afresh if its parameters have changed, as they do once Deferred values are known.
    def manage(json)
      known = @sources[reference(json)]
      resource = [:generated, json['parameters']].include?(known) && @graph.resource(json['type'], json['title'])
      resource ||= add(json)
      resource.finish
      @managed[reference(json)] = resource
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

      @graph.add_resource(resource)
      resource.finish
      @sources[resource.ref] = :generated
      @managed[resource.ref] = resource
      true
    end

    private

    def reference(json)
      "#{json['type']}[#{json['title']}]"
    end

    def add(json)
      resource = convert(json)
      old = @graph.resource(resource.ref)
      @graph.remove_resource(old) if old && old.ref == resource.ref
      @graph.add_resource(resource)
      @sources[reference(json)] = json['parameters']
      resource
    end

    def convert(json)
      plain = Puppet::Resource.from_data_hash(json.merge('parameters' => {}))
      json['parameters'].each { |name, value| plain[name] = unwrap_binary(RichData.load(value)) }
      # Only the agent decides on noop. Its flag can overrule the resource, which then must not think otherwise.
      plain.delete(:noop) if @runtime.strict_noop?
      plain.catalog = @graph
      plain.kind = container?(json['type']) ? 'defined_type' : 'compilable_type'
      container?(json['type']) ? Puppet::Type.type(:component).new(plain) : plain.to_ral
    end

    def container?(type)
      type != 'Stage' && (CONTAINERS.include?(type) || type.include?('::') || Puppet::Type.type(type).nil?)
    end

    def unwrap_binary(value)
      value.is_a?(Puppet::Pops::Types::PBinaryType::Binary) ? value.binary_buffer : value
    end
  end
end
