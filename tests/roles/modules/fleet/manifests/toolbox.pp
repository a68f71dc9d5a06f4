class fleet::toolbox {
  file { 'toolbox':
    path    => '/opt/toolbox',
    source  => 'puppet:///modules/fleet/toolbox',
    recurse => true,
    purge   => true,
    force   => true,
    ignore  => '*.local',
    group   => 'wardens',
    mode    => '0640',
  }
  file { '/opt/toolbox/bin': source => 'puppet:///modules/fleet/toolbox/bin', recurse => remote, mode => '0755' }
  file { '/usr/local/bin/census': ensure => '/opt/toolbox/bin/census' }

  exec { 'list notes':
    command     => 'find notes -type f | sort >/var/cache/fleet/notes',
    cwd         => '/opt/toolbox',
    user        => 'first',
    onlyif      => ['test -d notes', 'test -w /var/cache/fleet'],
    returns     => ['0', 2],
    refreshonly => true,
    subscribe   => File['toolbox'],
  }

  file {
    '/etc/motd':       content => epp('fleet/motd.epp'), checksum => md5;
    '/etc/fleet/word': content => Sensitive("opens nothing\n"), mode => '0600';
    '/etc/fleet/blob': content => Binary('AP/+gAo='), show_diff => false;
    '/etc/issue.net':  ensure => absent;
  }
}
