# frozen_string_literal: true

module Ragent
  # Makes a catalog's resources only when a plugin looks for them. Loading a type such as `package`, with all its
  # providers, costs more than the rest of a run. Whatever could see the whole catalog gets the whole catalog.
  module LazyGraph
    # These go by one type at most.
    SINGLE_TYPE_METHODS = %i[
      resource add_resource remove_resource alias add_vertex remove_vertex! vertex? adjacent container_of
      title_key_for_ref name environment environment_instance version host_config host_config? code_id
      classes tags catalog_format catalog_uuid metadata recursive_metadata
    ].freeze

    def self.extended(graph)
      Puppet::Type::RelationshipMetaparam.prepend(Reference::Metaparameter)
      graph.instance_variable_set(:@positions, {})
      graph.instance_variable_set(:@added_types, {})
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

    # The block adds a resource that was postponed.
    def make_with(&block)
      @neighbours = Neighbours.new(&block)
    end

    def postpone(json)
      position = @positions["#{json['type']}[#{json['title']}]"] ||= @positions.size
      @neighbours.add(json, position)
    end

    def declares?(reference)
      @positions.key?(reference)
    end

    def make(type)
      @neighbours.make_type(type.to_s.downcase)
    end

    def make_all
      @neighbours.make_all
    end

    # Puppet would load the type even to find nothing.
    def resource(type, title = nil)
      type_name, name = Puppet::Resource.type_and_title(type.is_a?(Class) ? type.name : type, title)
      super if @neighbours.make_named(type_name.downcase, [name]) || @added_types.key?(type_name.downcase)
    end

    # Those that a new one could clash with come first.
    def add_resource(*resources)
      resources.each do |resource|
        type = resource.ref[/\A[^\[]*/].downcase
        names = Neighbours.findable_by_name?(type) ? [resource.title, resource.name, *resource[:alias]] : []
        @neighbours.make_named(type, names)
        @added_types[type] = true
      end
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
