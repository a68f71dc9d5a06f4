# frozen_string_literal: true

module Ragent
  # The parts of Facter's interface that look facts up or define them.
  module FacterApi
    Found = Struct.new(:name, :value)

    attr_accessor :ragent_facts

    def add(name, options = {}, &block)
      ragent_facts.custom(name, options).add(options.merge(fact_type: :custom), &block)
    end

    def define_fact(name, options = {}, &block)
      fact = ragent_facts.custom(name, options)
      fact.instance_eval(&block) if block
      fact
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
      to_hash.each(&block)
      self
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
end
