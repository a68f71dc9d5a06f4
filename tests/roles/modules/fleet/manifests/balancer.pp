# HAProxy on port 8100, in front of fleet::sites.
class fleet::balancer {
  # The module would log to the host's address, which a throwaway host lacks.
  class { 'haproxy': merge_options => true, global_options => { 'log' => '127.0.0.1 local1', 'maxconn' => '200' } }

  haproxy::frontend { 'door':
    bind    => { '127.0.0.1:8100' => [] },
    mode    => 'http',
    options => { 'use_backend' => 'mirror if { path_beg /mirror/ }', 'default_backend' => 'shop' },
  }

  $sites = { 'shop' => '8180', 'mirror' => '8181' }
  $sites.each |$site, $port| {
    haproxy::backend { $site: collect_exported => false, options => { 'mode' => 'http' } }
    haproxy::balancermember { $site:
      listening_service => $site,
      server_names      => 'here',
      ipaddresses       => '127.0.0.1',
      ports             => $port,
    }
  }
}
