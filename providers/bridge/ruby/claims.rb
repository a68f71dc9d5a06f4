# frozen_string_literal: true

module Ragent
  # Finds the files that a resource stands for, so that tidy and purge spare them.
  module Claims
    # These name what is read or run.
    NOT_MANAGED = %i[source cwd command onlyif unless].freeze
    # By these, providers of parsed files, of Augeas lenses and of INI files tell their file.
    FILE_METHODS = %i[default_target target file_path].freeze

    def self.of(resource)
      values = (resource.parameters.keys - NOT_MANAGED).map { |name| attempt { resource[name] } }
      values << resource[:context].to_s.delete_prefix('/files') if resource.type == :augeas
      (values + told_by_providers(resource)).flatten.grep(String).select { |text| path?(text) }.uniq
    end

    # A provider that can't work yet may be chosen later in the run.
    def self.told_by_providers(resource)
      type = resource.class
      classes = resource.provider ? [resource.provider.class] : type.providers.map { |name| type.provider(name) }
      # A copy, so that the provider remembers nothing from before its turn.
      [resource.provider&.dup, *classes].compact.product(FILE_METHODS).filter_map do |owner, name|
        next unless owner.respond_to?(name) && !property_reader?(owner, type, name)

        attempt { owner.method(name).arity.zero? ? owner.public_send(name) : owner.public_send(name, resource) }
      end
    end

    # It would look at the host.
    def self.property_reader?(owner, type, name)
      !owner.is_a?(Class) && type.validproperty?(name)
    end

    def self.path?(text)
      text.valid_encoding? && text.start_with?('/') && !text.match?(/[\0\n]/)
    end

    def self.attempt
      yield
    rescue StandardError, ScriptError
      nil
    end
  end
end
