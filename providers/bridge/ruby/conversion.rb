# frozen_string_literal: true

module Ragent
  # Makes Puppet's object for a resource as the agent sends it.
  class Conversion
    CONTAINERS = %w[Class Node Stage].freeze

    def initialize(runtime, functions)
      @runtime = runtime
      @functions = functions
    end

    def convert(json, graph)
      plain = Puppet::Resource.from_data_hash(json.merge('parameters' => {}))
      json['parameters'].each { |name, value| plain[name] = value_of(value) }
      json['postponed']&.each { |name, parameter| postpone(plain, name.to_sym, parameter) }
      # Only the agent decides on noop. Its flag can overrule the resource, which then must not think otherwise.
      plain.delete(:noop) if @runtime.strict_noop?
      plain.catalog = graph
      plain.kind = container?(json['type']) ? 'defined_type' : 'compilable_type'
      container?(json['type']) ? Puppet::Type.type(:component).new(plain) : to_ral(plain)
    end

    private

    # A type may call a neighbour's functions before that neighbour's turn, as concat does with its fragments.
    def postpone(plain, name, parameter)
      # Before Puppet 7.17 no type expects such a value.
      return unless defined?(Puppet::Pops::Evaluator::DeferredValue)

      plain.sensitive_parameters += [name] if parameter['sensitive']
      call = proc do
        result = @functions.evaluate(parameter['value'])
        next result unless result.is_a?(Evaluation.sensitive)

        mark_sensitive(plain.catalog.resource(plain.type, plain.title), name)
        result.unwrap
      end
      plain[name] = readable_by_others(Puppet::Pops::Evaluator::DeferredValue.new(call), plain.ref)
    end

    # A type that knows nothing of late values would write the object's address into its file.
    def readable_by_others(value, owner)
      runtime = @runtime
      value.define_singleton_method(:to_s) do
        is_read_by_other = runtime.subject && runtime.subject.ref != owner
        is_read_by_other ? resolve.to_s : super()
      end
      value
    end

    # The Resource API wraps each sensitive parameter again, and then refuses one whose type has no room for that.
    def to_ral(plain)
      type = Puppet::Type.type(plain.type)
      attributes = type.respond_to?(:type_definition) ? type.type_definition.attributes : {}
      bare = plain.sensitive_parameters.select do |name|
        attributes.key?(name) && !attributes[name][:type].to_s.include?('Sensitive')
      end
      plain.sensitive_parameters -= bare
      resource = plain.to_ral
      bare.each { |name| mark_sensitive(resource, name) }
      resource
    end

    def mark_sensitive(resource, name)
      resource&.parameter(name)&.sensitive = true
    end

    def container?(type)
      type != 'Stage' && (CONTAINERS.include?(type) || type.include?('::') || Puppet::Type.type(type).nil?)
    end

    def value_of(json)
      value = RichData.load(json)
      return value if RichData.plain?(value)

      value.is_a?(Puppet::Pops::Types::PBinaryType::Binary) ? value.binary_buffer : value
    end
  end
end
