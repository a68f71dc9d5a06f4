class fleet::ground {
  file {
    default:                          ensure => directory, owner => '0', group => 0;
    ['/etc/fleet', '/var/lib/fleet']: mode => '750';
    '/var/cache/fleet/':              mode => '1777';
    '/srv/fleet':                     mode => 'u=rwx,go=rx';
  }
}
