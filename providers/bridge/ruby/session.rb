# frozen_string_literal: true

module Ragent
  # Answers the agent's requests until it closes the line. All state ends with this process.
  class Session
    PROTOCOL = 1
    ABOUT_RESOURCES = %w[describe catalog validate generate relations usable plan apply refresh children instances
                         finish].freeze

    def serve(hello)
      @wire = Wire.new
      # Puppet's tools know each other by such a name.
      Process.setproctitle('ragent-puppet: plugins')
      request = hello
      while request
        @wire.tell(answer(request))
        request = @wire.receive
      end
      # Handlers that plugins have left must not hold up the end of the run.
      exit!(0)
    end

    private

    def answer(request)
      { result: dispatch(request) }
    rescue SystemExit => e
      { error: "The plugin tried to exit with status #{e.status}" }
    rescue SignalException
      raise
    rescue Exception => e # rubocop:disable Lint/RescueException -- whatever a plugin raises fails its request only
      Puppet.debug(e.backtrace.join("\n")) if @runtime && e.backtrace
      # The message of a missing method prints the whole receiver, parameters and all.
      { error: e.is_a?(NameError) ? e.message.sub(/ for .*/m, " (#{e.backtrace&.first})") : e.message }
    ensure
      @runtime&.subject = nil
    end

    def dispatch(request)
      case request['op']
      when 'hello' then greet(request)
      when 'facts' then @facts.resolve(request['queries'])
      when 'evaluate' then @functions.evaluate(request['value'])
      when 'function' then @functions.exist?(request['name'])
      when 'inspect' then @resources.inspect_resource(request)
      when *ABOUT_RESOURCES then @resources.public_send(request['op'], request)
      else raise "Unknown request '#{request['op']}'"
      end
    end

    def greet(hello)
      @runtime = Runtime.new(hello, @wire)
      @facts = Facts.new(hello, @wire)
      @functions = Functions.new(@runtime, @facts)
      @resources = Resources.new(@runtime, @wire)
      { protocol: PROTOCOL, puppet: Puppet.version, finish: true }
    end
  end
end
