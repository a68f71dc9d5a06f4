# frozen_string_literal: true

module Ragent
  # Reads the rest of the bridge from the agent, and starts it.
  module Start
    # `read` gives the next string from `input`.
    def self.run(input, read)
      # These were for Ruby itself, and not for the commands that it runs.
      read.call.split.each { |name| ENV.delete(name) }
      cache_directory, reason_for_whole, digest, count = Array.new(4) { read.call }
      code_cache = CodeCache.new(cache_directory) unless cache_directory.empty?
      count.to_i.times do
        name = read.call
        source = read.call
        code = code_cache&.compiled_source(name, source, digest) || CodeCache::Bytecode.compile(source, name, name)
        code.eval
      end
      # Puppet's tools know each other by such a name.
      Process.setproctitle('ragent-puppet: plugins')
      wire = Wire.new(input)
      library = Library.new(wire, cache_directory, code_cache, digest, reason_for_whole)
      Session.new(wire, library).serve
    end
  end
end
