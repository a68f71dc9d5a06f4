# A checkout, unpacked assets, settings and a unit.
class profile::application {
  file { ['/opt/shop', '/opt/shop/assets', '/etc/shop']: ensure => directory }

  vcsrepo { '/opt/shop/code':
    ensure   => present,
    provider => git,
    source   => '/srv/origin/shop',
    revision => 'v1',
    require  => [File['/opt/shop'], Package['git']],
  }
  archive { '/opt/shop/assets.tar.gz':
    source       => 'file:///srv/origin/assets.tar.gz',
    extract      => true,
    extract_path => '/opt/shop/assets',
    creates      => '/opt/shop/assets/index.html',
  }

  $settings = {
    'server'   => { 'port' => '8000', 'workers' => '4' },
    'database' => { 'host' => 'localhost', 'name' => 'shop' },
  }
  $settings.each |$section, $values| {
    $values.each |$setting, $value| {
      ini_setting { "shop ${section} ${setting}":
        path    => '/etc/shop/shop.ini',
        section => $section,
        setting => $setting,
        value   => $value,
      }
    }
  }
  ini_subsetting { 'shop heap':
    path       => '/etc/shop/shop.ini',
    section    => 'runtime',
    setting    => 'options',
    subsetting => '-Xmx',
    value      => '512m',
    require    => File['/etc/shop'],
  }

  concat { '/etc/shop/features': ensure_newline => true }
  $features = ['search', 'reviews', 'vouchers']
  $features.each |$feature| {
    concat::fragment { "feature ${feature}": target => '/etc/shop/features', content => $feature }
  }

  systemd::unit_file { 'shop.service': source => 'puppet:///modules/profile/shop.service' }
  systemd::dropin_file { 'limits.conf': unit => 'shop.service', content => "[Service]\nLimitNOFILE=8192\n" }
  systemd::tmpfile { 'shop.conf': content => "d /run/shop 0755 root root\n" }
}
