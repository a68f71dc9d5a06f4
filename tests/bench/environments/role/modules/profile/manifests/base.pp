# Package sources, tools and the journal.
class profile::base {
  include apt
  # The module would start journald, which needs systemd to run.
  class { 'systemd': manage_journald => false }

  apt::conf { 'no-recommends': content => 'APT::Install-Recommends "false";' }
  apt::pin { 'no-telnet': packages => 'telnet', version => '*', priority => -1 }
  apt::source { 'shop':
    location       => 'file:/srv/origin/packages',
    release        => './',
    allow_unsigned => true,
  }

  stdlib::ensure_packages(['ca-certificates', 'curl', 'git', 'less', 'tree'])

  file { '/etc/motd': content => "${trusted['certname']} runs the shop on ${facts['os']['name']}.\n" }
  file_line { 'umask': path => '/etc/login.defs', line => 'UMASK 027', match => '^UMASK' }
  file_line { 'history': path => '/etc/bash.bashrc', line => 'HISTTIMEFORMAT="%F %T "' }

  $journal = { 'Storage' => 'persistent', 'SystemMaxUse' => '500M', 'Compress' => 'yes' }
  $journal.each |$setting, $value| {
    ini_setting { "journald ${setting}":
      path              => '/etc/systemd/journald.conf',
      section           => 'Journal',
      setting           => $setting,
      value             => $value,
      key_val_separator => '=',
    }
  }
}
