# frozen_string_literal: true

module Ragent
  # Finds the files that a resource stands for, so that tidy and purge spare them.
  module Claims
    # These name what is read or run.
    NOT_MANAGED = %i[source cwd command onlyif unless].freeze
    # By these, providers built on ParsedFile, augeasproviders, inifile and FileMapper tell their files.
    FILE_METHODS = %i[default_target target file_path select_file target_files].freeze
    AUGEAS_NODE = %r{/files(/[^\s'"]+)}.freeze

    class << self
      # `resource` is Puppet's object for `json`. For an invalid one it is the nearest that could be made, or nil.
      def of(json, resource)
        type = Puppet::Type.type(json['type'])
        given = json['parameters'].reject { |name, _| NOT_MANAGED.include?(name.to_sym) }
        values = resource ? parameter_values(resource) : [json['title']]
        values += given.values unless resource && given.keys.all? { |name| resource.parameter(name) }
        values += augeas_files(given) if type.name == :augeas
        values += files_of_providers(type, resource)
        values.flatten.filter_map { |value| path_in(value) }.uniq
      end

      private

      def attempt
        yield
      rescue StandardError, ScriptError
        nil
      end

      def parameter_values(resource)
        (resource.parameters.keys - NOT_MANAGED).map { |name| attempt { resource[name] } }
      end

      # To spare a node inside a file is to spare the file, which is on the way there.
      def augeas_files(parameters)
        nodes = [parameters['changes']].flatten.grep(String).flat_map { |change| change.scan(AUGEAS_NODE) }
        [parameters['context'].to_s.delete_prefix('/files'), nodes]
      end

      def files_of_providers(type, resource)
        providers_to_ask(type, resource).product(FILE_METHODS).filter_map do |provider, name|
          next unless provider.respond_to?(name, true)
          # A property's reader would look at the host.
          next if !provider.is_a?(Class) && type.validproperty?(name)

          attempt { provider.method(name).arity.zero? ? provider.send(name) : provider.send(name, resource) }
        end
      end

      # Classes, and instances that are not the resource's own, which must remember nothing from before its turn.
      def providers_to_ask(type, resource)
        return [resource.provider.dup, resource.provider.class] if resource&.provider

        # One that can't work yet may be chosen later in the run.
        classes = type.providers.map { |name| type.provider(name) }
        classes + classes.filter_map { |provider| attempt { provider.new(resource) } if resource }
      end

      def path_in(value)
        text = value.respond_to?(:to_path) ? value.to_path : value
        text if text.is_a?(String) && text.valid_encoding? && text.start_with?('/') && !text.match?(/[\0\n]/)
      end
    end
  end
end
