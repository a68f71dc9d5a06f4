# frozen_string_literal: true

module Ragent
  # Chooses providers, has each prefetch once, and lets them clean up at the end.
  class Providers
    EMPTY_VALUES = [nil, false, 'false', '', [], {}].freeze

    def initialize(catalog)
      @catalog = catalog
      # By provider class: nil, or the error of its prefetch.
      @prefetched = {}
    end

    # The provider's name. An error says that none can work yet.
    def choose(resource)
      return resource.provider&.class&.name if resource.suitable?
      raise "Provider #{resource.provider.class.name} is not functional on this host" if resource.provider

      raise "Could not find a suitable provider for #{resource.type}"
    end

    # With `reread`, the agent's own providers may have edited the files that this one has parsed.
    def prefetch(resource, reread)
      provider = resource.provider&.class
      return unless provider

      stale = reread && provider.respond_to?(:prefetch_all_targets)
      @prefetched[provider] = run_prefetch(provider, resource) if stale || !@prefetched.key?(provider)
      raise @prefetched[provider] if @prefetched[provider]
    end

    # Puppet drops what the provider has no feature for, and says so only when debugging.
    def warn_of_dropped(resource, parameters)
      provider = resource.provider&.class
      parameters.each do |name, value|
        attribute = resource.class.attrclass(name.to_sym)
        next if !provider || !attribute || resource.parameter(name) || EMPTY_VALUES.include?(value)

        missing = Array(attribute.required_features).reject { |feature| provider.feature?(feature) }
        next if missing.empty?

        resource.warning("Provider #{provider.name} lacks the feature #{missing.join(', ')}; #{name} is not managed")
      end
    end

    def finish
      @prefetched.each_key do |provider|
        provider.post_resource_eval if provider.respond_to?(:post_resource_eval)
      rescue StandardError => e
        Puppet.err("post_resource_eval failed for provider #{provider}: #{e.message}")
      end
    end

    private

    def run_prefetch(provider, resource)
      return unless provider.respond_to?(:prefetch)

      provider.prefetch(resources_of(provider, resource.class).to_h { |member| [member.name, member] })
      nil
    rescue StandardError, ScriptError, SystemExit => e
      "Could not prefetch #{resource.type} provider '#{provider.name}': #{e.message}"
    end

    # Resources that had no usable provider when they were made now get the default one.
    def resources_of(provider, type)
      members = @catalog.managed.select { |member| member.instance_of?(type) }
      members.reject(&:provider).each { |member| member.provider = provider.name } if provider == type.defaultprovider
      members.select { |member| member.provider.instance_of?(provider) }
    end
  end
end
