# Four Apache sites, on the ports from 8180.
class fleet::sites {
  class { 'apache': default_vhost => false, mpm_module => 'event', servername => 'node.test', trace_enable => 'Off' }
  include apache::mod::status
  package { 'ssl-cert': before => Class['apache::service'] }

  file { '/srv/fleet/shop': source => 'puppet:///modules/fleet/shop', recurse => true, group => $apache::group }

  apache::vhost {
    default:
      ip => '127.0.0.1';
    'shop.fleet.test':
      port           => 8180,
      docroot        => '/srv/fleet/shop',
      manage_docroot => false,
      headers        => 'set X-Fleet shop',
      rewrites       => [{ 'rewrite_rule' => ['^/front$ /index.html [L]'] }],
      require        => File['/srv/fleet/shop'];
    'mirror.fleet.test':
      port       => '8181',
      docroot    => '/srv/fleet/mirror',
      proxy_pass => [{ 'path' => '/mirror/', 'url' => 'http://127.0.0.1:8180/' }];
    'moved.fleet.test':
      port            => 8182,
      docroot         => '/srv/fleet/moved',
      redirect_status => 'temp',
      redirect_dest   => 'http://127.0.0.1:8180/';
    'office.fleet.test':
      port        => 8183,
      docroot     => '/srv/fleet/office',
      ssl         => true,
      directories => [{ 'path' => '/srv/fleet/office', 'require' => 'local' }];
  }
}
