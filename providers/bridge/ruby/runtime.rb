# frozen_string_literal: true

module Ragent
  # Sets the host's Puppet library up as its own agent would be.
  class Runtime
    # The Puppet resource that the request at hand is about.
    attr_accessor :subject
    attr_reader :environment

    def initialize(hello, wire, library)
      @wire = wire
      @muted = false
      @strict_noop = hello['noop']
      @lazy = !hello['preprocess_deferred']
      raise "Puppet #{Puppet.version} is too old; ragent needs 7 or later" if Puppet.version.to_i < 7

      read_settings(hello)
      PuppetSetup.forward_log(hello['debug']) { |message| forward(message) }
      enter_environment(hello['module_path'], library)
      $LOAD_PATH.uniq!
      Puppet.runtime[:facter]
    end

    # Whether plugins come from pluginsync, as against whole modules.
    def synced?
      environment.modulepath.empty?
    end

    # Whether nothing at all will be applied in this run.
    def strict_noop?
      @strict_noop
    end

    # Whether Deferred functions are called in their resource's turn.
    def lazy?
      @lazy
    end

    # Runs a block whose messages are of no interest.
    def quietly
      was_muted = @muted
      @muted = true
      yield
    ensure
      @muted = was_muted
    end

    def forward(message)
      return if @muted

      entry = { level: message.level, message: message.message }
      own = subject && message.source.match(%r{#{Regexp.escape(subject.ref)}(?:/(\w+))?\z})
      @wire.write(log: entry.merge(own ? { property: own[1] } : { source: message.source }))
    end

    private

    # The first step reads puppet.conf as a user's command would, whatever it is told.
    def read_settings(hello)
      Puppet.initialize_settings(PuppetSetup.flags(hello['settings']))
      mode = Puppet::Util::RunMode[hello['run_mode'].to_sym]
      Puppet.settings.initialize_app_defaults(Puppet::Settings.app_defaults_for_run_mode(mode))
    end

    # An agent has only what pluginsync delivered. A run without a server has whole modules.
    def enter_environment(module_path, library)
      name = Puppet[:environment].to_sym
      synced = module_path.empty?
      Puppet[:default_file_terminus] = synced ? :rest : :file_server
      environments = Puppet::Node::Environment
      @environment = synced ? environments.remote(name) : environments.create(name, module_path)
      $LOAD_PATH.concat(@environment.modules.select(&:plugins?).map(&:plugin_directory))
      # Global, since a fact may be the first to use Puppet, on a thread of its own.
      Puppet.push_context_global(current_environment: @environment,
                                 environments: Puppet::Environments::Static.new(@environment))
      loaders = library.loaders { Puppet::Pops::Loaders.new(@environment, synced) }
      Puppet.push_context_global(loaders: loaders, rich_data: true)
    end
  end
end
