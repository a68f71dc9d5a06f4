stage { 'ground': before => Stage['main'] }
stage { 'seal': require => Stage['main'] }

Exec { path => ['/usr/sbin', '/usr/bin'] }

# Each role has an environment of its name, which holds only the modules that it needs.
node default {
  include "fleet::role::${server_facts['environment']}"
}
