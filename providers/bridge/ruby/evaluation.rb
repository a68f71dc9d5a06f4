# frozen_string_literal: true

module Ragent
  # Works out one parameter that holds Deferred values, and follows the secrets that pass through its functions.
  class Evaluation
    REDACTION = 'Sensitive [value redacted]'

    # Counts how often a Sensitive value has been turned into the redaction text.
    module Redactions
      class << self
        attr_accessor :count
      end
      self.count = 0

      def to_s
        Redactions.count += 1
        super
      end
    end

    def self.sensitive
      Puppet::Pops::Types::PSensitiveType::Sensitive
    end

    # With `lazy`, a function gets the Sensitive results of nested calls unwrapped. With `for_log`, the result is only
    # logged, so it may hold the redaction text. The block is given each secret.
    def initialize(scope, lazy:, for_log:, &on_secret)
      @scope = scope
      @lazy = lazy
      @for_log = for_log
      @on_secret = on_secret
      @has_met_secret = false
      @results = {}.compare_by_identity
    end

    # What is made from a secret is one too.
    def result_of(value)
      result = resolve(value, @lazy)
      @has_met_secret && !result.is_a?(Evaluation.sensitive) ? Evaluation.sensitive.new(result) : result
    end

    private

    def resolve(value, unwrap)
      case value
      when Array then value.map { |item| resolve(item, unwrap) }
      when Hash then value.to_h { |key, item| [resolve(key, unwrap), resolve(item, unwrap)] }
      when Evaluation.sensitive then note_secrets(Evaluation.sensitive.new(resolve(value.unwrap, unwrap)))
      when Puppet::Pops::Types::PBinaryType::Binary then value.binary_buffer
      when Puppet::Pops::Types::TypeFactory.deferred.implementation_class then returned_by(value, unwrap)
      else value
      end
    end

    def returned_by(deferred, unwrap)
      result = @results.fetch(deferred) { @results[deferred] = call(deferred) }
      unwrap && result.is_a?(Evaluation.sensitive) ? result.unwrap : result
    end

    def call(deferred)
      invoke(deferred.name, resolve(deferred.arguments || [], @lazy))
    rescue ArgumentError, Puppet::ParseError => e
      # Code that was written for early evaluation asks for the wrapper.
      raise unless @lazy && e.message.match?(/\A'#{Regexp.escape(deferred.name)}'.* expects .*Sensitive/m)

      invoke(deferred.name, resolve(deferred.arguments, false))
    end

    def invoke(name, arguments)
      return invoke('dig', [@scope[name[1..]], *arguments]) if name.start_with?('$')

      redactions = Redactions.count
      result = note_secrets(@scope.call_function(name, arguments))
      refuse_redaction(name, result) if Redactions.count > redactions && !@for_log
      result
    end

    def refuse_redaction(name, result)
      each_text(result) do |text, _|
        next unless text.b.include?(REDACTION)

        raise "'#{name}' turned a Sensitive value into the redaction text; pass that value through 'unwrap' first"
      end
    end

    def note_secrets(value)
      each_text(value) do |text, is_secret|
        @has_met_secret ||= is_secret
        @on_secret.call(text) if is_secret
      end
      value
    end

    def each_text(value, is_secret: false, &block)
      case value
      when Evaluation.sensitive then each_text(value.unwrap, is_secret: true, &block)
      when Array then value.each { |item| each_text(item, is_secret: is_secret, &block) }
      when Hash then each_text(value.values, is_secret: is_secret, &block)
      when Puppet::Pops::Types::PBinaryType::Binary then yield value.binary_buffer, is_secret
      else yield value.to_s, is_secret
      end
    end
  end
end
