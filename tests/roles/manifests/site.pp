stage { 'ground': before => Stage['main'] }
stage { 'seal': require => Stage['main'] }

Exec { path => ['/usr/sbin', '/usr/bin'] }

node default {
  include fleet
}
