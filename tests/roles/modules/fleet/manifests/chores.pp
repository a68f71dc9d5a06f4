class fleet::chores {
  cron {
    default:   require => Package['cron'];
    'census':  command => '/opt/toolbox/bin/census', minute => fqdn_rand(60), environment => 'MAILTO=""';
    'sweep':   command => 'true', user => 'robot', minute => '*/15', hour => ['6-9', 20], weekday => ['Tue', 5];
    'wake':    command => '/opt/toolbox/bin/census >/dev/null', special => 'reboot';
    'retired': ensure => absent;
  }

  logrotate::rule { 'fleet': path => '/var/log/fleet.log', rotate => '5', rotate_every => 'week', missingok => true }

  tidy { '/var/cache/fleet': age => '3d', type => 'mtime', matches => '*.part', recurse => true }

  schedule { 'not now': period => never }
  exec { 'touch /var/lib/fleet/too-early': schedule => 'not now' }

  file { '/etc/fleet/agent.ini': ensure => file, group => 'wardens', mode => '640' }
  ini_setting {
    default:  path => '/etc/fleet/agent.ini', require => File['/etc/fleet/agent.ini'], notify => Exec['count'];
    'period': section => 'main', setting => 'period', value => 30;
    'quiet':  section => 'main', setting => 'quiet', value => true;
    'label':  section => 'report', setting => 'label', value => 'a "b"', key_val_separator => '=';
    'old':    section => 'main', setting => 'old', ensure => absent;
  }
  exec { 'count':
    command     => 'wc -l </etc/fleet/agent.ini >>counts',
    cwd         => '/var/lib/fleet',
    provider    => shell,
    refreshonly => true,
  }
}
