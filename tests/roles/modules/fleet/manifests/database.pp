# A running PostgreSQL. The passwords open nothing else.
class fleet::database {
  class { 'postgresql::globals': version => '15' }
  # The module's own status command asks systemd, which a throwaway host doesn't run.
  class { 'postgresql::server': service_status => '/usr/bin/pg_ctlcluster 15 main status' }

  postgresql::server::config_entry {
    'max_connections':   value => 40;
    'statement_timeout': value => '90s';
  }

  postgresql::server::db { 'stock':
    user     => 'keeper',
    owner    => 'keeper',
    password => postgresql::postgresql_password('keeper', 'keeper-word'),
  }
  postgresql::server::role { 'auditor':
    password_hash    => postgresql::postgresql_password('auditor', 'auditor-word'),
    connection_limit => '2',
    # The module does not make a role wait for the server.
    require          => Class['postgresql::server'],
  }
  postgresql::server::database { 'ledger': owner => 'auditor' }
  postgresql::server::schema { 'shelves': db => 'stock', owner => 'keeper' }
  postgresql::server::extension { 'citext': database => 'stock' }
  postgresql::server::database_grant { 'audit the stock': privilege => 'CONNECT', db => 'stock', role => 'auditor' }

  postgresql::server::pg_hba_rule { 'the stores':
    type        => 'hostssl',
    database    => 'stock',
    user        => 'keeper',
    address     => '203.0.113.0/28',
    auth_method => 'md5',
  }

  cron { 'vacuum': command => 'vacuumdb --all --quiet', user => 'postgres', special => 'weekly' }
  Class['postgresql::server'] -> Cron['vacuum']
}
