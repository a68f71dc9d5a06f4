# frozen_string_literal: true

module Ragent
  # Runs `puppet apply` up to the point where it has a catalog. It needs a process in which Puppet is not yet set up.
  class Compilation
    # Facts come from the agent, so that a manifest sees those that a server would be sent.
    module GivenFacts
      class << self
        attr_accessor :values
      end

      def find(request)
        Puppet::Node::Facts.new(request.key, GivenFacts.values)
      end
    end

    # Puppet would make its directories, and log by itself.
    module NoSetup
      def setup; end

      def splay(*); end
    end

    # This is the first step after compiling. Deferred values are left for the run.
    module EndWithCatalog
      def resolve_and_replace(_facts, catalog, environment, *)
        throw :compiled, Compilation.describe(catalog, environment)
      end
    end

    def self.describe(catalog, environment)
      catalog.resources.each do |resource|
        resource.to_hash.each do |name, value|
          resource[name] = RichData.binary_where_needed(value) if resource.parameters.key?(name)
        end
      end
      Puppet.override(rich_data: true) do
        { catalog: catalog.to_data_hash, environment: environment.name, module_path: environment.modulepath }
      end
    end

    def initialize(hello, wire)
      require 'puppet/util/command_line'
      require 'puppet/application/apply'
      require 'puppet/indirector/facts/facter'
      @flags = PuppetSetup.flags(hello['settings'])
      PuppetSetup.forward_log(hello['debug']) do |message|
        wire.write(log: { level: message.level, source: message.source, message: message.to_s })
      end
    end

    # Nil if Puppet has logged why there is no catalog.
    def compile(request)
      GivenFacts.values = request['facts']
      Puppet::Node::Facts::Facter.prepend(GivenFacts)
      Puppet::Application::Apply.prepend(NoSetup)
      Puppet::Pops::Evaluator::DeferredResolver.singleton_class.prepend(EndWithCatalog)
      catch(:compiled) { Puppet::Util::CommandLine.new('puppet', ['apply', *@flags, *request['arguments']]).execute }
    rescue SystemExit
      nil
    end

    def process_report(path)
      Puppet::Transaction::Report.indirection.save(Puppet::Transaction::Report.convert_from(:yaml, File.read(path)))
      nil
    end
  end
end
