# Who can log in, and what they may do. Debian has no package of the sudo module.
class profile::access {
  class { 'ssh':
    storeconfigs_enabled => false,
    validate_sshd_file   => true,
    server_options       => { 'PasswordAuthentication' => 'no', 'PermitRootLogin' => 'no' },
    client_options       => { 'HashKnownHosts' => 'yes' },
  }
  ssh::server::match_block { 'deploy': type => 'User', options => { 'AllowTcpForwarding' => 'no' } }

  group { 'admins': gid => 4000 }
  $people = { 'ana' => 4001, 'deploy' => 4002 }
  $people.each |$login, $uid| {
    user { $login: ensure => present, uid => $uid, gid => 'admins', shell => '/bin/bash', managehome => true }
  }

  $rules = {
    'admins' => '%admins ALL=(ALL) ALL',
    'deploy' => 'deploy ALL=(root) NOPASSWD: /usr/sbin/service nginx reload',
  }
  if defined('sudo') {
    include sudo
    $rules.each |$who, $rule| { sudo::conf { $who: content => $rule } }
  } else {
    package { 'sudo': }
    $rules.each |$who, $rule| { file { "/etc/sudoers.d/${who}": content => "${rule}\n", mode => '0440' } }
  }
}
