# frozen_string_literal: true

module Ragent
  # The properties of one resource that are out of sync.
  class Changes
    def initialize(resource, runtime)
      @resource = resource
      @runtime = runtime
      @current = resource.retrieve_resource.to_hash
      @properties = out_of_sync
    end

    def describe
      @properties.map { |property| describe_change(property, @current[property.name]) }
    end

    def desired
      @resource.properties.reject(&:sensitive).to_h { |property| [property.name, property.should] }.compact
    end

    # Returns the errors by property. One property's failure does not keep the next from its turn.
    def apply(wire)
      done = []
      failed = {}
      @properties.each do |property|
        property.sync
        message = property.change_to_s(@current[property.name], property.should) unless property.sensitive
        done << { done: property.name, message: message }
      rescue StandardError => e
        failed[property.name] = Session.explain(e)
      end
      # Nothing counts as done before the flush, which is where many providers do all their work.
      @resource.flush if done.any?
      done.each { |note| wire.write(note) }
      failed
    end

    private

    # A change to `ensure` stands for all the others.
    def out_of_sync
      existence = @resource.parameter(:ensure)
      return [existence] if existence.is_a?(Puppet::Property) && differs?(existence)
      return [] unless @resource.present?(@current)

      (@resource.properties - [existence]).select { |property| differs?(property) }
    end

    def differs?(property)
      property.should && !property.safe_insync?(@current[property.name])
    end

    def describe_change(property, current)
      event = property.event
      change = { property: property.name, event: event.name, cancels_refresh: !event.invalidate_refreshes.nil? }
      change[:refreshes_self] = true if @resource.self_refresh? && !@resource.deleting?
      return change.merge(sensitive: true) if property.sensitive

      shown = [property.is_to_s(current).to_s, property.should_to_s(property.should).to_s]
      change.merge(previous: current, desired: property.should, shown: shown, message: noop_message(property, current))
    end

    # A change that is made is worded again afterwards.
    def noop_message(property, current)
      @runtime.quietly { property.change_to_s(current, property.should) }
    rescue StandardError
      nil
    end
  end
end
