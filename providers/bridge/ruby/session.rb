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

    def initialize(wire, library)
      @wire = wire
      @library = library
    end

    # The agent may start this process long before it says hello.
    def serve
      while (request = @wire.receive)
        @wire.write(answer { Costs.charge(payer(request)) { dispatch(request) } })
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

    def payer(request)
      type = request.dig('resource', 'type') || request['type']
      return [:type, type.downcase] if type

      %w[evaluate function].include?(request['op']) ? :functions : :start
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
      @library.load('facter')
      @hello = hello
      $LOAD_PATH.unshift(hello['libdir'])
      @facts = Facts.new(hello, @wire)
      Facter.on_message { |level, message| log_for_facter(level, message) }
      { protocol: PROTOCOL, finish: true }
    end

    # Under Puppet, a fact can use all of it without saying so.
    def facts(request)
      set_up_when_used
      answer = @facts.resolve(request['queries'])
      raise @failure if @failure

      answer
    end

    def log_for_facter(level, message)
      level = { warn: :warning, error: :err, fatal: :crit, trace: :debug }.fetch(level, level)
      @wire.write(log: { level: level, source: 'Facter', message: message }) if level != :debug || @hello['debug']
    end

    def finish(request)
      @resources&.finish(request)
      @library.save
      @library.usage.merge(costs: Costs.list)
    end

    # Puppet is set up at most once, whether or not that works.
    def set_up_when_used
      return if @awaits_puppet

      @awaits_puppet = true
      @library.on_puppet(@hello['fact_directories'].map { |directory| File.dirname(directory) }) do
        Costs.note_load(:puppet) if @library.in_parts?
        @runtime = Runtime.new(@hello, @wire, @library)
      rescue StandardError => e
        @failure = e
      end
    end

    def runtime
      set_up_when_used
      @library.load('puppet')
      raise @failure if @failure

      @runtime
    end

    def compilation
      @library.load('puppet')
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
