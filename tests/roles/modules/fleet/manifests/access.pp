class fleet::access {
  file { '/etc/sudoers.d': ensure => directory, recurse => true, purge => true, require => Package['sudo'] }
  concat { '/etc/sudoers.d/teams':
    mode           => '0440',
    warn           => true,
    ensure_newline => true,
    order          => numeric,
    validate_cmd   => '/usr/sbin/visudo --check --file %',
    require        => Package['sudo'],
  }
  concat::fragment {
    default:    target => '/etc/sudoers.d/teams';
    'builders': order => '10', content => '%builders ALL=(robot) ALL';
    'wardens':  order => 9, source => ['puppet:///modules/fleet/missing', 'puppet:///modules/fleet/wardens.sudoers'];
  }

  class { 'ssh::server':
    storeconfigs_enabled => false,
    options              => { 'Port' => [22, 8022], 'Match Group builders' => { 'PermitTTY' => 'no' } },
  }

  sshkey { 'gate.fleet.test':
    type         => 'ssh-ed25519',
    key          => fleet::key('gate'),
    host_aliases => 'gate',
    require      => Class['ssh::server'],
  }
}
