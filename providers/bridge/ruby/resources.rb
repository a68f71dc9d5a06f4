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
      made = [parent.generate].flatten.compact.select { |resource| @catalog.adopt(resource) }
      made.map { |resource| listing(resource, own_parameters(resource, parent)) }
    end

    # Automatic relationships, and those that the type has added to its own parameters.
    def relations(request)
      resource = subject(request)
      RELATIONSHIPS.flat_map do |kind|
        automatic = resource.send("auto#{kind}", @catalog.graph).flat_map { |edge| [edge.source, edge.target] }
        (automatic - [resource] + added_relations(resource, kind, request['resource'])).map do |other|
          type, title = Puppet::Resource.type_and_title(other.ref, nil)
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
      @children[resource.ref] = evaluate_children(resource)
      @planned[resource.ref] = out_of_sync(resource)
      @catalog.check_edits(resource)
      changes = @planned[resource.ref].map { |property, current| change(resource, property, current) }
      desired = resource.properties.reject(&:sensitive).to_h { |property| [property.name, property.should] }.compact
      { changes: changes, desired: desired, children: !@children[resource.ref].empty? }
    end

    # Nothing counts as done before the flush, which is where many providers do all their work.
    def apply(request)
      resource = subject(request)
      failed = {}
      done = @planned.delete(resource.ref).filter_map { |property, current| sync(property, current, failed) }
      flush(resource, done) if done.any?
      @catalog.check_edits(resource)
      { failed: failed }
    end

    def refresh(request)
      subject(request).refresh
      nil
    end

    def children(request)
      made = @children.delete(subject(request).ref)
      positions = made.each_with_index.to_h { |resource, position| [resource.name, position] }
      made.map do |resource|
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

    # One property's failure does not keep the next from its turn.
    def sync(property, current, failed)
      property.sync
      { done: property.name, message: property.sensitive ? nil : property.change_to_s(current, property.should) }
    rescue StandardError => e
      failed[property.name] = Session.explain(e)
      nil
    end

    def flush(resource, done)
      resource.flush
      done.each { |note| @wire.tell(note) }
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
      steering = %i[noop schedule loglevel path target].select { |name| resource.parameter(name) }
      values = steering.to_h { |name| [name, resource[name]] }
      RELATIONSHIPS.each { |kind| values[kind] = Array(resource[kind]).map(&:ref) - Array(parent[kind]).map(&:ref) }
      Wire.printable(values)
    end

    def added_relations(resource, kind, json)
      declared = Array(json['parameters'][kind.to_s]).flatten.map { |text| Puppet::Resource.new(text).ref }
      Array(resource[kind]).reject { |other| declared.include?(other.ref) }
    end

    def evaluate_children(parent)
      return [] unless parent.respond_to?(:eval_generate)

      [parent.eval_generate].flatten.compact.select { |resource| @catalog.adopt(resource) }
    end

    # Pairs of a property and its value on the host. A change to `ensure` stands for all the others.
    def out_of_sync(resource)
      current = resource.retrieve_resource.to_hash
      differs = ->(property) { property.should && !property.safe_insync?(current[property.name]) }
      existence = resource.parameter(:ensure)
      return [[existence, current[:ensure]]] if existence.is_a?(Puppet::Property) && differs.call(existence)
      return [] unless resource.present?(current)

      (resource.properties - [existence]).select(&differs).map { |property| [property, current[property.name]] }
    end

    def change(resource, property, current)
      event = property.event
      described = { property: property.name, event: event.name, cancels_refresh: !event.invalidate_refreshes.nil?,
                    refreshes_self: resource.self_refresh? && !resource.deleting? ? true : false }
      return described.merge(sensitive: true) if property.sensitive

      shown = [property.is_to_s(current).to_s, property.should_to_s(property.should).to_s]
      described.merge(previous: current, desired: property.should, shown: shown, message: wording(property, current))
    end

    # For a noop event. A change that is made is worded again afterwards.
    def wording(property, current)
      @runtime.quietly { property.change_to_s(current, property.should) }
    rescue StandardError
      nil
    end
  end
end
