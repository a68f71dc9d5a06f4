# frozen_string_literal: true

module Ragent
  # The requests about types and resources. The agent keeps the order, the events and the report.
  class Resources
    RELATIONSHIPS = %i[require subscribe before notify].freeze
    ALWAYS_OFFERED = %w[catalog validate claims relations usable inspect instances].freeze
    OFFERED_BY_METHOD = { generate: :generate, refresh: :refresh, collects: :fragments }.freeze

    def initialize(runtime, functions, wire)
      @runtime = runtime
      @wire = wire
      @catalog = Catalog.new(runtime, functions, wire)
      @providers = Providers.new(@catalog)
      # By reference: what planning found, until it is asked for.
      @planned = {}
      @children = {}
    end

    def describe(request)
      type = find_type(request['type'])
      {
        doc: type.doc.to_s.strip, namevar: type.key_attributes.first, properties: type.validproperties,
        parameters: type.parameters - type.key_attributes.first(1),
        docs: (type.validproperties + type.parameters).to_h { |name| [name, type.attrclass(name)&.doc.to_s] },
        operations: ALWAYS_OFFERED + OFFERED_BY_METHOD.select { |_, name| type.method_defined?(name) }.keys
      }
    end

    def catalog(request)
      @catalog.add_all(request['resources'])
      nil
    end

    def validate(request)
      @catalog.manage(request['resource']).pre_run_check
      nil
    end

    # concat's fragments. It must look them up again in its turn, since one that is late is then a new object.
    def collects(request)
      collector = @catalog.fetch(request['resource'])
      parts = collector.fragments.map { |part| { type: part.type, title: part.title } }
      collector.instance_variable_set(:@fragments, nil)
      parts
    end

    def claims(request)
      @runtime.quietly { Claims.of(request['resource'], @catalog.nearest_valid(request['resource'])) }
    end

    def generate(request)
      parent = subject(request)
      adopt(parent.generate).map { |resource| listing(resource, own_parameters(resource, parent)) }
    end

    # Automatic relationships, and those that the type has added to its own parameters.
    def relations(request)
      resource = subject(request)
      RELATIONSHIPS.flat_map do |kind|
        added = added_relations(resource, kind, request['resource']).map(&:ref)
        (Relations.automatic(resource, kind, @catalog.graph) + added).map do |other|
          type, title = Puppet::Resource.type_and_title(other, nil)
          { relationship: kind, type: type, title: title }
        end
      end
    end

    def usable(request)
      @providers.choose(subject(request))
    end

    def plan(request)
      resource = subject(request)
      @providers.choose(resource)
      @providers.warn_of_dropped(resource, request['resource']['parameters'])
      @providers.prefetch(resource, request['reread'])
      children = @children[resource.ref] = evaluate_children(resource)
      changes = @planned[resource.ref] = Changes.new(resource, @runtime)
      @catalog.check_edits(resource)
      { changes: changes.describe, desired: changes.desired, children: !children.empty? }
    end

    def apply(request)
      resource = subject(request)
      failed = @planned.delete(resource.ref).apply(@wire)
      @catalog.check_edits(resource)
      { failed: failed }
    end

    def refresh(request)
      subject(request).refresh
      nil
    end

    def children(request)
      children = @children.delete(subject(request).ref)
      positions = children.each_with_index.to_h { |resource, position| [resource.name, position] }
      children.map do |resource|
        listing(resource, {}).merge(after: positions.values_at(*resource.ancestors).compact.first)
      end
    end

    def instances(request)
      find_type(request['type']).instances.map { |resource| current_listing(resource) }
    end

    def inspect_resource(request)
      resource = @catalog.fetch(request['resource'])
      @providers.choose(resource)
      @providers.prefetch(resource, request['reread'])
      resource.class.properties.each { |property| resource.newattr(property.name) }
      current_listing(resource)
    end

    def finish(_request)
      @providers.finish
      nil
    end

    private

    def find_type(name)
      Puppet::Type.type(name) or raise "Ruby has no resource type '#{name}' either"
    end

    def subject(request)
      @runtime.subject = @catalog.fetch(request['resource'])
    end

    def listing(resource, parameters)
      secret = resource.parameters.select { |_, parameter| parameter.sensitive }.keys
      { type: resource.type, title: resource.title, parameters: RichData.dump(parameters),
        sensitive_parameters: secret }
    end

    def current_listing(resource)
      values = resource.to_resource.prune_parameters(parameters_to_include: [:provider]).to_hash
      listing(resource, Wire.printable(values))
    end

    # What the agent itself goes by. It gives a generated resource its parent's place in the order anyway.
    def own_parameters(resource, parent)
      names = %i[noop schedule loglevel path target].select { |name| resource.parameter(name) }
      values = names.to_h { |name| [name, resource[name]] }
      RELATIONSHIPS.each { |kind| values[kind] = Array(resource[kind]).map(&:ref) - Array(parent[kind]).map(&:ref) }
      Wire.printable(values)
    end

    def added_relations(resource, kind, json)
      declared = Array(json['parameters'][kind.to_s]).flatten.map { |text| Reference.to(text).ref }
      Array(resource[kind]).reject { |other| declared.include?(other.ref) }
    end

    def evaluate_children(parent)
      parent.respond_to?(:eval_generate) ? adopt(parent.eval_generate) : []
    end

    # Those of the generated resources that are new.
    def adopt(generated)
      [generated].flatten.compact.select { |resource| @catalog.adopt(resource) }
    end
  end
end
