# frozen_string_literal: true

module Ragent
  # What every use of Puppet's library begins with.
  module PuppetSetup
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
  end
end
