# frozen_string_literal: true

module Ragent
  # Answers the agent's requests until it closes the socket. All state ends with this process.
  class Session
    PROTOCOL = 1
    ABOUT_RESOURCES = %w[describe catalog validate collects claims generate relations usable plan apply refresh children
                         instances].freeze

    # The message of a missing method prints the whole receiver, parameters and all.
    def self.explain(error)
      error.is_a?(NameError) ? error.message.sub(/ for .*/m, " (#{error.backtrace&.first})") : error.message
    end

    # The agent may start this process long before it says hello.
    def serve(input, start)
      @wire = Wire.new(input)
      # Puppet's tools know each other by such a name.
      Process.setproctitle('ragent-puppet: plugins')
      # Either may fail: the cache is optional, and a missing library is named when it is needed.
      answer { @code_cache = CodeCache.new(start['cache']) } if start['cache']
      answer { Library.load(start['preload']) }
      while (request = @wire.receive)
        @wire.write(answer { dispatch(request) })
      end
      # Handlers that plugins have left must not hold up the end of the run.
      exit!(0)
    end

    private

    def answer
      { result: yield }
    rescue SystemExit => e
      { error: "The plugin tried to exit with status #{e.status}" }
    rescue SignalException
      raise
    rescue Exception => e # rubocop:disable Lint/RescueException -- whatever a plugin raises fails its request only
      Puppet.debug(e.backtrace.join("\n")) if @runtime && e.backtrace
      { error: Session.explain(e) }
    ensure
      @runtime&.subject = nil
    end

    def dispatch(request)
      case request['op']
      when 'hello' then greet(request)
      when 'facts' then facts(request)
      when 'finish' then finish(request)
      when 'compile' then compilation.compile(request)
      when 'process_report' then compilation.process_report(request['path'])
      when 'evaluate' then RichData.dump(functions.evaluate(request['value'], for_log: request['for_log']))
      when 'function' then functions.exist?(request['name'])
      when 'inspect' then resources.inspect_resource(request)
      when *ABOUT_RESOURCES then resources.public_send(request['op'], request)
      else raise "Unknown request '#{request['op']}'"
      end
    end

    def greet(hello)
      Library.load('facter')
      @hello = hello
      $LOAD_PATH << hello['libdir']
      @facts = Facts.new(hello, @wire)
      { protocol: PROTOCOL, finish: true }
    end

    # With nil, the agent must ask a new process, and have it load Puppet.
    def facts(request)
      needs_puppet = request['puppet'] || Library.named_in?(@facts.files.pending)
      if needs_puppet || Library.puppet_loaded?
        runtime
        return @facts.resolve(request['queries']).merge(puppet: needs_puppet)
      end
      Facter.on_message { |level, message| log_for_facter(level, message) }
      # The directory beside facter.rb is Facter's own library.
      fact_directories = @hello['fact_directories'].reject { |directory| File.exist?("#{directory}.rb") }
      directories = [@hello['libdir'], *fact_directories]
      @wire.holding_logs { Library.without_puppet(directories) { @facts.resolve(request['queries']) } }
    end

    def log_for_facter(level, message)
      level = { warn: :warning, error: :err, fatal: :crit, trace: :debug }.fetch(level, level)
      @wire.write(log: { level: level, source: 'Facter', message: message }) if level != :debug || @hello['debug']
    end

    def finish(request)
      @resources&.finish(request)
      @code_cache&.save
      nil
    end

    # Puppet is set up at most once, whether or not that works.
    def runtime
      raise @failure if @failure

      @runtime ||= Runtime.new(@hello, @wire)
    rescue StandardError => e
      @failure = e
      raise
    end

    def compilation
      @compilation ||= Compilation.new(@hello, @wire)
    end

    def functions
      @functions ||= Functions.new(runtime, @facts, @wire)
    end

    def resources
      @resources ||= Resources.new(runtime, functions, @wire)
    end
  end
end
