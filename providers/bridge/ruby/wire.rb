# frozen_string_literal: true

module Ragent
  # The socket to the agent. Plugins print and read, so the standard streams are taken away from them first.
  class Wire
    def initialize(input)
      @input = input
      @output = $stdout.dup.binmode
      @output.sync = true
      @lock = Mutex.new
      @pid = Process.pid
      $stdin.reopen(File::NULL)
      $stdout.reopen($stderr)
      $stdout.sync = true
    end

    # The next request, or nil at the end of the run.
    def receive
      line = @input.gets
      line && JSON.parse(line.force_encoding('UTF-8'), max_nesting: false)
    end

    def write(message)
      # A process that a plugin has forked must not answer in our place.
      return unless Process.pid == @pid

      line = JSON.generate(Wire.printable(message), max_nesting: false)
      @lock.synchronize { @output.write("#{line}\n") }
    end

    # For when JSON may be what has failed to load.
    def write_without_library(message)
      fields = message.map { |name, text| %("#{name}":"#{Wire.text(text).gsub(/["\\[:cntrl:]]/, ' ')}") }
      @output.write("{#{fields.join(',')}}\n") if Process.pid == @pid
    end

    # Any value as JSON can carry it.
    def self.printable(value)
      case value
      when nil, true, false, Integer then value
      when Float then value.finite? ? value : value.to_s
      when Array then value.map { |item| printable(item) }
      when Hash then value.to_h { |key, item| [printable(key.to_s), printable(item)] }
      else text(value.to_s)
      end
    end

    def self.text(string)
      as_utf8 = string.dup.force_encoding('UTF-8')
      return as_utf8.scrub if as_utf8.valid_encoding? || [Encoding::BINARY, Encoding::UTF_8].include?(string.encoding)

      string.encode('UTF-8', invalid: :replace, undef: :replace)
    end
  end
end
