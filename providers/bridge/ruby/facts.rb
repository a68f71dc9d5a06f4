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
      @kept = hello['kept_facts']
      @files = FactFiles.new(hello['fact_directories'], hello['stand_ins']) { |file| load_file(file) }
      @turns = Turns.new(hello['fact_concurrency'])
      @custom = {}
      # By fact: the file that first defined it, and the seconds that it took.
      @homes = {}
      @times = {}
      Facter.singleton_class.prepend(FacterFront)
      Facter.ragent_facts = self
    end

    # The facts that the files define, or those of them that the queries are about. One without a value is nil.
    def resolve(queries)
      load_all
      names = @custom.keys.reject { |name| blocked?(name) }
      names &= queries.map { |query| query.downcase.split('.').first } unless queries.empty?
      values = names.to_h { |name| [name, nil] }
      @turns.each(names.group_by { |name| @homes[name] }) { |name| values[name] = plain(announced(name)) }
      @resolved = values.compact if queries.empty?
      { values: values, seconds: @times, redone: @files.redone }
    end

    def all
      resolve([]) unless @resolved
      @core.merge(@resolved)
    end

    def custom(name, options)
      name = name.to_s.downcase
      @files.redefine(name).each { |stale| @core.delete(stale) } unless @custom.key?(name)
      @homes[name] ||= @files.current
      @custom[name] ||= Facter::Util::Fact.new(name, options).tap do |fact|
        next unless @external.include?(name)

        given = @core[name]
        fact.add(fact_type: :external, weight: EXTERNAL_WEIGHT) { setcode { given } }
      end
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

    def load_file(file)
      @wire.tell(working_on: file)
      Kernel.load(file)
    rescue StandardError, ScriptError, SystemExit => e
      complain("Error loading fact #{file}: #{e.message}")
    end

    def announced(name)
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      announce { |running| running << name }
      custom_value(name)
    ensure
      announce { |running| running.delete(name) }
      @times[name] = Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
    end

    def announce
      yield(@running ||= [])
      @wire.tell(working_on: "the fact #{@running.join(' or ')}") unless @running.empty?
    end

    def custom_value(name)
      return if blocked?(name)

      @kept.fetch(name) { @turns.alone_on(name, @homes[name]) { @custom[name].value } }
    rescue StandardError, ScriptError, SystemExit => e
      complain("Error while resolving custom fact #{name}: #{e.message}")
    end

    def complain(message)
      @wire.tell(log: { level: 'err', source: 'Facter', message: message })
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
