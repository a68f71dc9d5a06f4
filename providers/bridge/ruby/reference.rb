# frozen_string_literal: true

module Ragent
  # What a resource requires or notifies. Puppet would load the other's type, with all its providers, to make the
  # reference, and make the other resource to see that it is there.
  module Reference
    # For Puppet's relationship metaparameters.
    module Metaparameter
      def munge(references)
        references = [references] unless references.is_a?(Array)
        super(references.map { |reference| reference.is_a?(String) ? Reference.to(reference) : reference })
      end

      def validate_relationship
        graph = resource.catalog
        super unless graph.is_a?(LazyGraph) && Array(value).all? { |other| graph.declares?(other.to_s) }
      end
    end

    def self.to(text)
      reference = Puppet::Resource.allocate.extend(self)
      reference.send(:initialize, text)
      reference.instance_variable_set(:@is_made, true)
      reference
    end

    def resource_type
      super if @is_made
    end

    def kind
      @is_made ? Puppet::Resource.to_kind(resource_type) : super
    end
  end
end
