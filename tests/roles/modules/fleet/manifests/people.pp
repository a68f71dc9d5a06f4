class fleet::people {
  group { 'wardens': gid => '7000' }
  group { 'builders': gid => 7001 }

  fleet::person {
    'first':  id => 7101, groups => ['wardens', 'adm'], devices => ['desk', 'phone'], comment => 'Premièr Ærste';
    'second': id => '7102', groups => 'builders', devices => ['desk'], expiry => '2039-06-30';
    'third':  id => 7103, devices => ['desk'];
  }

  user { 'gone': ensure => absent, managehome => true }
  user { 'robot': system => true, gid => 7001, home => '/var/lib/robot', managehome => true }
  user { 'rescue':
    uid              => 7200,
    gid              => 'wardens',
    password         => Sensitive('$6$salt$opensNothing'),
    password_min_age => '1',
    password_max_age => 180,
  }
  resources { 'user': purge => true, unless_uid => 65534 }

  ssh_authorized_key { 'robot from the build network':
    user    => 'robot',
    type    => 'ssh-ed25519',
    key     => fleet::key('robot'),
    options => ['from="192.0.2.0/25,203.0.113.9"', 'restrict'],
  }

  file_line {
    default:         path => '/etc/login.defs';
    'login retries': line => 'LOGIN_RETRIES 2', match => '^LOGIN_RETRIES\s';
    'own setting':   line => 'FAIL_DELAY 4', after => '^LOGIN_TIMEOUT';
    'no tty group':  ensure => absent, match => '^TTYGROUP', match_for_absence => true;
  }
}
