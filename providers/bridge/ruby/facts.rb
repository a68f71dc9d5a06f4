# frozen_string_literal: true

module Ragent
  # Custom facts on top of the agent's own. Facter still resolves each of them, but is never asked for a core
  # or external fact, so both sides of the bridge see the same values.
  class Facts
    # What Facter gives an external fact.
    EXTERNAL_WEIGHT = 10_000

    # The parts of Facter's interface that look facts up or define them.
    module Front
      attr_accessor :ragent_facts

      def add(name, options = {}, &block)
        ragent_facts.custom(name, options).add(options.merge(fact_type: :custom), &block)
      end

      def define_fact(name, options = {}, &block)
        ragent_facts.custom(name, options).tap { |fact| fact.instance_eval(&block) if block }
      end

      def value(query)
        ragent_facts.value(query.to_s.downcase)
      end

      def core_value(query)
        ragent_facts.core_value(query.to_s.downcase)
      end

      def fact(query)
        ragent_facts.known?(query.to_s.downcase) ? Found.new(query.to_s, value(query)) : nil
      end

      def [](query)
        fact(query)
      end

      def to_hash
        ragent_facts.all
      end

      def list
        to_hash.keys.sort
      end

      def each(&block)
        tap { to_hash.each(&block) }
      end

      def flush
        ragent_facts.flush
      end

      def clear
        flush
      end

      def reset
        nil
      end

      def loadfacts
        ragent_facts.load_all
      end
    end

    Found = Struct.new(:name, :value)

    def initialize(hello, wire)
      @wire = wire
      @core = hello['facts']
      @external = hello['external_facts']
      @files = files_in(hello['fact_folders'])
      @loaded = {}
      @custom = {}
      Facter.singleton_class.prepend(Front)
      Facter.ragent_facts = self
      Puppet.runtime[:facter]
    end

    # The facts that the files define, or those of them that the queries are about.
    def resolve(queries)
      load_all
      names = @custom.keys.reject { |name| blocked?(name) }
      names &= queries.map { |query| query.downcase.split('.').first } unless queries.empty?
      facts = Puppet::Node::Facts.new('', names.to_h { |name| [name, announced(name)] }.compact)
      facts.sanitize
      queries.empty? ? @resolved = facts.values : facts.values
    end

    def all
      @core.merge(@resolved || resolve([]))
    end

    def custom(name, options)
      name = name.to_s.downcase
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
      @files.select { |file| File.basename(file, '.rb') == root }.each { |file| load_file(file) }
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
      @files.each { |file| load_file(file) }
      nil
    end

    private

    def files_in(folders)
      folders.uniq.flat_map { |folder| Dir.glob('*.rb', base: folder).sort.map { |name| File.join(folder, name) } }
    end

    def load_file(file)
      return if @loaded[file]

      @loaded[file] = true
      @wire.tell(working_on: file)
      Kernel.load(file)
    rescue StandardError, ScriptError, SystemExit => e
      complain("Error loading fact #{file}: #{e.message}")
    end

    def announced(name)
      @wire.tell(working_on: "the fact #{name}")
      custom_value(name)
    end

    def custom_value(name)
      blocked?(name) ? nil : @custom[name].value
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
