# frozen_string_literal: true

module Ragent
  # Makes a catalog's resources only when a plugin looks at their type. Loading a type such as `package`, with all its
  # providers, costs more than the rest of a run. Whatever could see the whole catalog gets the whole catalog.
  module LazyGraph
    # These go by one type at most.
    SINGLE_TYPE_METHODS = %i[
      resource add_resource remove_resource alias add_vertex remove_vertex! vertex? adjacent container_of
      title_key_for_ref name environment environment_instance version host_config host_config? code_id
      classes tags catalog_format catalog_uuid metadata recursive_metadata
    ].freeze

    # Puppet looks up what a resource requires or notifies, only to see that it is there.
    module Relationship
      def validate_relationship
        graph = resource.catalog
        super unless graph.is_a?(LazyGraph) && Array(value).all? { |other| graph.declares?(other.to_s) }
      end
    end

    def self.extended(graph)
      Puppet::Type::RelationshipMetaparam.prepend(Relationship)
      graph.instance_variable_set(:@postponed, {})
      graph.instance_variable_set(:@positions, {})
      own = [graph.class, graph.class.superclass].flat_map { |owner| owner.public_instance_methods(false) }
      whole_catalog_methods = (own | [:instance_variable_get]) - SINGLE_TYPE_METHODS - instance_methods
      whole_catalog_methods.grep_v(/=\z/).each do |name|
        graph.define_singleton_method(name) do |*arguments, &block|
          make_all
          super(*arguments, &block)
        end
        graph.singleton_class.send(:ruby2_keywords, name)
      end
    end

    # The block adds the resource.
    def postpone(type, title, &make)
      @positions["#{type}[#{title}]"] ||= @positions.size
      (@postponed[type.downcase] ||= []) << make
    end

    def declares?(reference)
      @positions.key?(reference)
    end

    def make(type)
      @postponed.delete(type.to_s.downcase)&.each(&:call)
    end

    def make_all
      make(@postponed.keys.first) until @postponed.empty?
    end

    def resource(type, title = nil)
      make(Puppet::Resource.type_and_title(type.is_a?(Class) ? type.name : type, title).first)
      super
    end

    def add_resource(*resources)
      resources.each { |resource| make(resource.ref[/\A[^\[]*/]) }
      super
    end

    def resources
      make_all
      in_order(super)
    end

    def vertices
      make_all
      in_order(super)
    end

    private

    def in_order(resources)
      resources.sort_by.with_index { |resource, index| @positions[resource.ref] || (@positions.size + index) }
    end
  end
end
