# PostgreSQL with one database.
class profile::database {
  class { 'postgresql::globals':
    version        => $facts['postgresql_release'],
    service_status => 'service postgresql status',
  }
  class { 'postgresql::server': service_reload => 'service postgresql reload' }

  postgresql::server::config_entry { 'work_mem': value => '8MB' }
  postgresql::server::config_entry { 'log_min_duration_statement': value => '500' }
  postgresql::server::pg_hba_rule { 'shop':
    type        => 'host',
    database    => 'shop',
    user        => 'shop',
    address     => '192.0.2.0/24',
    auth_method => 'scram-sha-256',
  }
  postgresql::server::db { 'shop':
    user     => 'shop',
    password => postgresql::postgresql_password('shop', 'not a secret'),
    require  => Class['postgresql::server::service'],
  }
}
