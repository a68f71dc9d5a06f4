# frozen_string_literal: true

require 'openssl'

# A secret made on the agent from its own name.
Puppet::Functions.create_function(:'fleet::derive') do
  def derive(use)
    Puppet::Pops::Types::PSensitiveType::Sensitive.new(OpenSSL::HMAC.hexdigest('SHA256', Puppet[:certname], use))
  end
end
