# frozen_string_literal: true

module Ragent
  # Calls Deferred functions.
  class Functions
    def initialize(runtime, facts, wire)
      @runtime = runtime
      @facts = facts
      @wire = wire
    end

    def evaluate(json, for_log: false)
      evaluation = Evaluation.new(compiler.topscope, lazy: @runtime.lazy?, for_log: for_log) do |secret|
        @wire.write(secret: secret)
      end
      compiler.with_context_overrides { evaluation.result_of(RichData.load(json)) }
    end

    def exist?(name)
      return true if name.start_with?('$')
      return true if Puppet.lookup(:loaders).private_environment_loader.load(:function, name)

      Puppet::Parser::Functions.function(name, @runtime.environment) != false
    end

    private

    def compiler
      @compiler ||= begin
        # Those that are made first are the ones that the compiler gets.
        Puppet.lookup(:loaders)
        Evaluation.sensitive.prepend(Evaluation::Redactions)
        script_compiler = Puppet::Parser::ScriptCompiler.new(@runtime.environment, Puppet[:certname], @runtime.synced?)
        # The compiler makes loaders of its own, and the functions must be those that its scope can see.
        Puppet.push_context(loaders: script_compiler.loaders)
        script_compiler.topscope.set_facts(Marshal.load(Marshal.dump(@facts.all)))
        script_compiler
      end
    end
  end
end
