file { '/srv/site': ensure => directory }

Integer[1, 200].each |$number| {
  file { "/srv/site/${number}.conf": content => "shell = ${facts['site_shell']}\nnumber = ${number}\n", mode => '0644' }
}
Integer[1, 5].each |$number| {
  site_link { "/srv/site/${number}.link": ensure => present, to => "${number}.conf" }
  site_quota { "/srv/site/${number}.quota": ensure => present, megabytes => 100 * $number, require => File['/srv/site'] }
}
