# frozen_string_literal: true

# A file's content on the agent, as a secret.
Puppet::Functions.create_function(:'trial::read') do
  dispatch :read do
    param 'Variant[String, Sensitive[String]]', :path
  end

  def read(path)
    Puppet::Pops::Types::PSensitiveType::Sensitive.new(File.read(path.respond_to?(:unwrap) ? path.unwrap : path))
  end
end
