# nginx before the application. Debian has no package of the nginx module.
class profile::proxy {
  if defined('nginx') {
    class { 'nginx': manage_repo => false }

    nginx::resource::upstream { 'shop': members => { 'local' => { 'server' => '127.0.0.1', 'port' => 8000 } } }
    nginx::resource::server { 'shop.test': listen_port => 8080, proxy => 'http://shop' }
    nginx::resource::location { 'assets': server => 'shop.test', location => '/assets', www_root => '/opt/shop' }
    nginx::resource::server { 'static.test': listen_port => 8080, www_root => '/opt/shop/assets' }
  } else {
    package { 'nginx': }
    -> file { '/etc/nginx/conf.d/shop.conf':
      content => "server { listen 8080; location / { proxy_pass http://127.0.0.1:8000; } }\n",
    }
    ~> service { 'nginx': ensure => running, enable => true }
  }
}
