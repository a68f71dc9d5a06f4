class fleet::network {
  resources { 'host': purge => true }
  host {
    'localhost':       ip => '127.0.0.1';
    'node.test':       ip => '127.0.1.1', host_aliases => 'node';
    'gate.fleet.test': ip => '2001:db8::1', host_aliases => ['gate', 'door'], comment => 'the only entrance';
  }
  [1, 2, 3].each |$n| {
    host { "store${n}.fleet.test": ip => "203.0.113.${n}" }
  }

  file { '/srv/fleet/store': ensure => directory }
  mount { '/srv/fleet/store':
    ensure  => defined,
    device  => 'store1.fleet.test:/all',
    fstype  => 'nfs4',
    options => 'noauto',
    pass    => 0,
    require => File['/srv/fleet/store'],
  }

  mailalias { 'root': recipient => ['first', 'wardens@fleet.test'] }
}
