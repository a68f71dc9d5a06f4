class fleet::seal {
  exec { 'seal':
    command => ['/usr/bin/mkdir', '/var/lib/fleet/is sealed'],
    creates => '/var/lib/fleet/is sealed',
    umask   => '077',
  }
}
