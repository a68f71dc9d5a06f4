# frozen_string_literal: true

module Ragent
  # The CPU time that each plugin costs, with the commands that it runs and the libraries that it is first to use.
  module Costs
    @seconds = Hash.new(0.0)
    @loads = {}
    @current = :start
    @counted = 0.0

    class << self
      # `payer` is a file, or [:type, name], or a symbol.
      def charge(payer)
        outer = switch_to(payer)
        yield
      ensure
        switch_to(outer)
      end

      # `library` is :puppet or :whole.
      def note_load(library)
        @loads[@current] = library unless @loads[@current] == :whole
      end

      def list
        switch_to(@current)
        dearest_first = @seconds.sort_by { |_, seconds| -seconds }
        dearest_first.map { |payer, seconds| describe(payer).merge(seconds: seconds.round(4), loads: @loads[payer]) }
      end

      private

      def switch_to(payer)
        now = Process.times.to_a.sum
        @seconds[@current] += now - @counted
        @counted = now
        previous = @current
        @current = payer
        previous
      end

      def describe(payer)
        case payer
        when Symbol then { kind: payer }
        when String then { kind: :facts, file: payer }
        else { kind: :type, name: payer.last, file: file_of_type(payer.last) }
        end
      end

      def file_of_type(name)
        $LOADED_FEATURES.find { |file| file.end_with?("/puppet/type/#{name}.rb") }
      end
    end
  end
end
