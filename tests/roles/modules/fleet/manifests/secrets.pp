# Values that only the host can work out.
class fleet::secrets {
  file {
    '/etc/fleet/badge':
      content => Deferred('sprintf', ["%s/%02d\n", $facts['fleet_rack'], 3]);
    '/etc/fleet/pass.conf':
      mode    => '0600',
      content => Deferred('inline_epp', ["pass <%= \$pass %>\n", { 'pass' => Deferred('fleet::derive', ['census']) }]);
  }
}
