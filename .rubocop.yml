AllCops:
  # The oldest that a supported Puppet package bundles.
  TargetRubyVersion: 2.7
  NewCops: disable
  SuggestExtensions: false
  Exclude: ['target/**/*']

Layout/LineLength:
  Max: 120

Metrics:
  Enabled: false

# The Resource API finds a provider by this exact spelling.
Style/ClassAndModuleChildren:
  Exclude: ['tests/modules/**/*', 'tests/bench/environments/**/*']
