# frozen_string_literal: true

module Ragent
  # Lets a block stand in for `require` and `require_relative`.
  module Requires
    # The block gets the name, or for a relative one the absolute path, and as its own block the real `require`.
    # The methods are Object's, since RubyGems redefines Kernel's.
    def self.intercept(&handler)
      Object.define_method(:require) do |name|
        handler.call(File.path(name)) { super(name) }
      end
      Object.define_method(:require_relative) do |name|
        requirer = caller_locations(1, 1).first
        path = File.absolute_path(name, File.dirname(requirer.absolute_path || requirer.path))
        handler.call(path) { Kernel.require(path) }
      end
      Object.send(:private, :require, :require_relative)
    end
  end
end
