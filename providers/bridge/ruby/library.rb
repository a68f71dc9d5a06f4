# frozen_string_literal: true

module Ragent
  # Facter and Puppet, which costs several times as much to load.
  module Library
    USE_OF_PUPPET = /^[^#\n]*(?:\bPuppet|require.*puppet)/n.freeze
    # Methods that nil has only once Puppet has loaded its libraries.
    CONVERSIONS = %i[to_json to_pson to_yaml].freeze

    # Nearly all that loading makes is kept, so collecting garbage meanwhile would be wasted.
    def self.load(name)
      was_off = GC.disable
      require 'facter'
      require name
    rescue LoadError => e
      require 'rbconfig'
      raise "#{RbConfig.ruby} has no Puppet or OpenVox library (#{e.message})"
    ensure
      GC.enable unless was_off
    end

    # The flags of those settings that this version of Puppet has.
    def self.flags(settings)
      settings.flat_map do |name, value|
        next [] unless Puppet.settings.setting(name.to_sym)
        next ["--#{name}", value] unless Puppet.settings.boolean?(name.to_sym)

        value.casecmp?('true') ? "--#{name}" : "--no-#{name}"
      end
    end

    def self.forward_log(debug, &handler)
      Puppet::Util::Log.newdesttype(:ragent) do
        define_method(:handle) do |message|
          # The Resource API dumps all that it read from the host, which may be a secret that the catalog no longer has.
          handler.call(message) unless message.level == :debug && message.message.start_with?('Current State: ')
        end
      end
      Puppet::Util::Log.level = debug ? :debug : :info
      Puppet::Util::Log.newdestination(:ragent)
    end

    def self.puppet_loaded?
      Object.const_defined?(:Puppet) && Puppet.respond_to?(:initialize_settings)
    end

    def self.named_in?(files)
      files.any? { |file| File.file?(file) && File.readable?(file) && File.binread(file).match?(USE_OF_PUPPET) }
    end

    # The block's result, or nil if its code may have missed Puppet or something that Puppet loads. Code often
    # rescues such an error, so it is watched for where it is raised.
    def self.without_puppet(plugin_directories)
      missed = false
      watch = TracePoint.new(:raise) { |event| missed ||= missing?(event.raised_exception) }
      watch.enable
      result = yield
      helpers = $LOADED_FEATURES.select { |file| file.start_with?(*plugin_directories) }
      result unless missed || puppet_loaded? || named_in?(helpers)
    ensure
      watch.disable
    end

    def self.missing?(error)
      return error.is_a?(NameError) unless error.is_a?(NoMethodError)

      !error.receiver.nil? || CONVERSIONS.include?(error.name)
    rescue ArgumentError
      true
    end
  end
end
