# frozen_string_literal: true

module Ragent
  # A resource's automatic relationships. A title that the catalog has needs no object, and so no loading of its type.
  module Relations
    class << self
      # The references of the others. `kind` is :require, :before, :subscribe or :notify.
      def automatic(resource, kind, graph)
        others = standard?(resource, kind) ? declared(resource, kind, graph) : overridden(resource, kind, graph)
        others - [resource.ref]
      end

      private

      def standard?(resource, kind)
        ["auto#{kind}", 'autorelation'].all? do |name|
          resource.method(name).owner == Puppet::Type && resource.method(name).source_location&.first == type_file
        end
      end

      def type_file
        Puppet::Type.instance_method(:initialize).source_location.first
      end

      def overridden(resource, kind, graph)
        resource.send("auto#{kind}", graph).flat_map { |edge| [edge.source.ref, edge.target.ref] }
      end

      def declared(resource, kind, graph)
        others = []
        resource.class.send("eachauto#{kind}") do |type, block|
          next unless Neighbours.findable_by_name?(type.to_s) || Puppet::Type.type(type)

          wanted = resource.instance_eval(&block) || []
          wanted = [wanted] unless wanted.is_a?(Array)
          others.concat(wanted.compact.filter_map { |other| reference(type, other, graph) })
        end
        others
      end

      def reference(type, other, graph)
        return other.ref if other.is_a?(Puppet::Type)

        by_title = "#{type.to_s.capitalize}[#{other}]"
        other.is_a?(String) && graph.declares?(by_title) ? by_title : graph.resource(type, other)&.ref
      end
    end
  end
end
