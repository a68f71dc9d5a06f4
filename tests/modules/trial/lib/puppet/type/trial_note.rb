# frozen_string_literal: true

require 'puppet/resource_api'

Puppet::ResourceApi.register_type(
  name: 'trial_note',
  docs: 'A text file, through the Resource API.',
  attributes: {
    ensure: { type: 'Enum[present, absent]', desc: 'Whether it exists.', default: 'present' },
    name: { type: 'String', desc: 'Its name.', behaviour: :namevar },
    text: { type: 'String', desc: 'Its text.' }
  }
)
