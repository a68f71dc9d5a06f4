# A throwaway host has systemd's tools, but systemd does not run there.
Exec { environment => ['SYSTEMD_OFFLINE=1'] }

include profile::base, profile::access, profile::database, profile::application, profile::proxy
