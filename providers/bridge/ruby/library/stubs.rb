# frozen_string_literal: true

module Ragent
  # Stands in for the constants and methods of the parts that are not loaded yet. Using one loads its part.
  class Stubs
    # `feature` is what a constant's autoload requires. `body` is a method's stub, and `real` what its part defined.
    Stub = Struct.new(:part, :holder, :name, :feature, :body, :real)

    # The block loads a part.
    def initialize(&load)
      @load = load
      @by_part = {}
      @by_feature = {}
    end

    # Ruby sees to `defined?`, `constants` and a class that is opened again. An extension's constant needs the real
    # `feature`, since another extension may require that without passing any hook.
    def add_constant(part, holder, name, feature = nil)
      holder.send(:remove_const, name) if holder.autoload?(name, false)
      return if holder.const_defined?(name, false)

      stub = Stub.new(part, holder, name, feature || "/ragent/stub/#{object_id}/#{@by_feature.size}.rb")
      holder.autoload(name, stub.feature)
      @by_feature[stub.feature] = stub unless feature
      (@by_part[part] ||= []) << stub
    end

    def add_method(part, holder, name, is_public)
      stub = Stub.new(part, holder, name)
      load = @load
      holder.define_method(name) do |*arguments, &block|
        load.call(part)
        (stub.real || holder.instance_method(name)).bind_call(self, *arguments, &block)
      end
      holder.send(:ruby2_keywords, name)
      holder.send(:private, name) unless is_public
      stub.body = own_method(holder, name)
      (@by_part[part] ||= []) << stub
    end

    def feature?(name)
      @by_feature.key?(name)
    end

    # Ruby takes a constant for missing while its autoload runs, but an enclosing part, which is loaded first, may
    # need it. So it gets another.
    def autoload(feature)
      stub = @by_feature[feature]
      stub.holder.send(:remove_const, stub.name)
      add_constant(stub.part, stub.holder, stub.name)
      @load.call(stub.part)
      true
    end

    # The block defines the real things. What a plugin has put in a stub's place stays, as it would have come later.
    def replace(part)
      constants, methods = @by_part.delete(part).to_a.partition(&:feature)
      theirs = constants.filter_map { |stub| withdraw_constant(stub) } + methods.filter_map { |it| withdraw_method(it) }
      yield
      methods.each { |stub| stub.real = own_method(stub.holder, stub.name) }
      theirs.each(&:call)
    end

    private

    def withdraw_constant(stub)
      holder = stub.holder
      is_stub = holder.autoload?(stub.name, false) || !holder.const_defined?(stub.name, false)
      value = holder.send(:remove_const, stub.name) if holder.const_source_location(stub.name, false)
      return if is_stub

      lambda do
        holder.send(:remove_const, stub.name) if holder.const_defined?(stub.name, false)
        holder.const_set(stub.name, value)
      end
    end

    def withdraw_method(stub)
      current = own_method(stub.holder, stub.name)
      return unless current

      visibility = stub.holder.public_method_defined?(stub.name) ? :public : :private
      stub.holder.remove_method(stub.name)
      return if current.source_location == stub.body.source_location

      lambda do
        stub.holder.define_method(stub.name, current)
        stub.holder.send(visibility, stub.name)
      end
    end

    def own_method(holder, name)
      method = holder.instance_method(name) if defines?(holder, name)
      method = method.super_method while method && method.owner != holder
      method
    end

    def defines?(holder, name)
      holder.method_defined?(name) || holder.private_method_defined?(name)
    end
  end
end
