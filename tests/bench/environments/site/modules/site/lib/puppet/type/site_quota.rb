# frozen_string_literal: true

require 'puppet/resource_api'

Puppet::ResourceApi.register_type(
  name: 'site_quota',
  docs: 'A file that holds a number.',
  features: ['simple_get_filter'],
  attributes: {
    ensure: { type: 'Enum[present, absent]', desc: 'Whether it exists.', default: 'present' },
    path: { type: 'String', desc: 'Where it is.', behaviour: :namevar },
    megabytes: { type: 'Integer', desc: 'The number.' }
  }
)
