# frozen_string_literal: true

module Ragent
  # Converts between Puppet's values and rich JSON.
  module RichData
    def self.load(json)
      Puppet::Pops::Serialization::FromDataConverter.convert(json)
    end

    def self.dump(value)
      return value if plain?(value)

      Puppet::Pops::Serialization::ToDataConverter.convert(
        binary_where_needed(value), rich_data: true, local_reference: false, symbol_as_string: true
      )
    end

    # Whether the value is the same in both forms. Converting would load Puppet's type system.
    def self.plain?(value)
      case value
      when nil, true, false, Integer, Float then true
      when String then value.encoding == Encoding::UTF_8 && value.valid_encoding?
      when Array then value.all? { |item| plain?(item) }
      when Hash then value.all? { |key, item| key.is_a?(String) && key != '__ptype' && plain?(key) && plain?(item) }
      else false
      end
    end

    # Text read from a file or a command keeps its bytes, whatever encoding Ruby has labelled it with.
    def self.binary_where_needed(value)
      case value
      when String
        text = value.dup.force_encoding('UTF-8')
        text.valid_encoding? ? text : Puppet::Pops::Types::PBinaryType::Binary.from_binary_string(value.b)
      when Array then value.map { |item| binary_where_needed(item) }
      when Hash then value.transform_values { |item| binary_where_needed(item) }
      when Puppet::Pops::Types::PSensitiveType::Sensitive then value.class.new(binary_where_needed(value.unwrap))
      else value
      end
    end
  end
end
