# Debian's package of the ssh module can't find its own data.
ssh::client::client_package_name: openssh-client
ssh::client::default_options: { 'Host *': { SendEnv: LANG } }
ssh::client::ssh_config: /etc/ssh/ssh_config
ssh::server::default_options: { UsePAM: 'yes' }
ssh::server::server_package_name: openssh-server
ssh::server::service_name: ssh
