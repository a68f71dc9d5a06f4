define fleet::person ($id, $groups = [], $expiry = undef, $comment = undef, Array[String] $devices = []) {
  group { $name: gid => $id }
  user { $name:
    uid            => $id,
    gid            => $name,
    groups         => $groups,
    membership     => inclusive,
    comment        => $comment,
    expiry         => $expiry,
    home           => "/home/${name}",
    shell          => '/bin/bash',
    managehome     => true,
    purge_ssh_keys => true,
  }
  file {
    default:                  owner => $name, group => $name;
    "/home/${name}":          ensure => directory, mode => 'u=rwx,g=x,o=';
    "/home/${name}/.inputrc": content => "set bell-style none\n", replace => false;
  }
  $devices.each |$device| {
    ssh_authorized_key { "${name} on ${device}": user => $name, type => 'ed25519', key => fleet::key("${name}${device}") }
  }
}
