class fleet::software {
  class { 'apt': purge => { 'sources.list.d' => true, 'preferences.d' => true } }

  file { '/srv/fleet/debs': ensure => directory }
  file { '/srv/fleet/debs/Packages': content => '', replace => 'no', before => Apt::Source['in-house'] }
  apt::source { 'in-house': location => 'file:/srv/fleet/debs', release => './', repos => '', allow_unsigned => true }
  apt::conf { 'lean': content => 'APT::Install-Recommends "0";', notify_update => false }
  apt::pin { 'never-nano': packages => 'nano', version => '*', priority => -10 }

  Package { require => Class['apt::update'] }
  package {
    ['cron', 'sudo']: ensure => installed;
    'less':           ensure => latest;
    'directory viewer':  name => 'tree', install_options => [{ '-o' => 'Dpkg::Use-Pty=0' }, '--no-install-suggests'];
    'e2fsprogs':      ensure => present, mark => hold;
    'talk':           ensure => absent;
    'finger':         ensure => purged;
  }

  service { 'cron': ensure => true, enable => true, hasrestart => true, subscribe => Package['cron'] }
}
