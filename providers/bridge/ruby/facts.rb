# frozen_string_literal: true

module Ragent
  # Custom facts on top of the agent's own. Facter still resolves each of them, but is never asked for a core
  # or external fact, so both sides of the bridge see the same values.
  class Facts
    # What Facter gives an external fact.
    EXTERNAL_WEIGHT = 10_000

    attr_reader :files

    def initialize(hello, wire)
      @wire = wire
      @core = hello['facts']
      @external = hello['external_facts']
      @cached = hello['cached_facts']
      @files = FactFiles.new(hello['fact_directories'], hello['native_equivalents']) { |file| load_file(file) }
      @threads = FactThreads.new(hello['fact_concurrency'])
      @custom = {}
      # By fact: the file that first defined it, and the seconds that it took.
      @defined_in = {}
      @seconds = {}
      @running = []
      Facter.singleton_class.prepend(FacterApi)
      Facter.ragent_facts = self
    end

    # The facts that the files define, or those of them that the queries are about. One without a value is nil.
    def resolve(queries)
      load_all
      names = @custom.keys.reject { |name| blocked?(name) }
      names &= queries.map { |query| query.downcase.split('.').first } unless queries.empty?
      values = names.to_h { |name| [name, nil] }
      names_by_file = names.group_by { |name| @defined_in[name] }
      @threads.each(names_by_file) { |name| values[name] = plain(timed_value(name)) }
      @resolved = values.compact if queries.empty?
      { values: values, seconds: @seconds, redone: @files.redone }
    end

    def all
      resolve([]) unless @resolved
      @core.merge(@resolved)
    end

    def custom(name, options)
      name = name.to_s.downcase
      @files.redefine(name).each { |stale| @core.delete(stale) } unless @custom.key?(name)
      @defined_in[name] ||= @files.current
      @custom[name] ||= new_fact(name, options)
    end

    def known?(query)
      !value(query).nil? || @custom.key?(query)
    end

    def value(query)
      root, *path = query.split('.')
      @files.load_named(root)
      load_all unless @custom.key?(root) || @core.key?(root)
      return custom_value(query) if @custom.key?(query)

      @custom.key?(root) ? dig(custom_value(root), path) : core_value(query)
    end

    def core_value(query)
      @core.fetch(query) { dig(@core, query.split('.')) }
    end

    def flush
      @custom.each_value(&:flush)
      nil
    end

    def load_all
      @files.load_all
      nil
    end

    private

    def new_fact(name, options)
      fact = Facter::Util::Fact.new(name, options)
      given = @core[name]
      fact.add(fact_type: :external, weight: EXTERNAL_WEIGHT) { setcode { given } } if @external.include?(name)
      fact
    end

    def load_file(file)
      @wire.write(working_on: file)
      Costs.charge(file) { Kernel.load(file) }
    rescue StandardError, ScriptError, SystemExit => e
      log_error("Error loading fact #{file}: #{e.message}")
    end

    # The agent learns what is running, so that it can name a fact that hangs.
    def timed_value(name)
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      @running << name
      report_progress
      Costs.charge(@defined_in[name] || :start) { custom_value(name) }
    ensure
      @running.delete(name)
      report_progress
      @seconds[name] = Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
    end

    def report_progress
      @wire.write(working_on: "the fact #{@running.join(' or ')}") unless @running.empty?
    end

    def custom_value(name)
      return if blocked?(name)

      @cached.fetch(name) { @threads.exclusively(name, @defined_in[name]) { @custom[name].value } }
    rescue StandardError, ScriptError, SystemExit => e
      log_error("Error while resolving custom fact #{name}: #{e.message}")
    end

    def log_error(message)
      @wire.write(log: { level: 'err', source: 'Facter', message: message })
      nil
    end

    def blocked?(name)
      Array(Facter::Options[:blocked_facts]).include?(name)
    end

    # As Puppet sends a fact: whatever JSON has no form for becomes text, a nil inside it too.
    def plain(value, inner: false)
      case value
      when Hash then value.to_h { |key, item| [plain(key, inner: true), plain(item, inner: true)] }
      when Array then value.map { |item| plain(item, inner: true) }
      when nil then inner ? '' : nil
      when String, Numeric, true, false then value
      else value.to_s
      end
    end

    def dig(value, path)
      path.reduce(value) do |inner, key|
        case inner
        when Hash then inner.fetch(key) { inner[key.to_sym] }
        when Array then key.match?(/\A\d+\z/) ? inner[key.to_i] : nil
        end
      end
    end
  end
end
