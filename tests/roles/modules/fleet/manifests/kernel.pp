# Settings for the next boot. A throwaway host shares the machine's kernel, and can't change it.
class fleet::kernel {
  sysctl { 'kernel.panic': val => '20' }
  sysctl {
    default:                        target => '/etc/sysctl.d/80-fleet.conf';
    'fs.protected_fifos':           val => '2';
    'net.ipv4.ip_local_port_range': val => '20000 60000';
    'vm.overcommit_memory':         ensure => absent;
  }
}
