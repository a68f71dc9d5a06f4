# What every host gets. Only fleet::kernel and fleet::secrets need Ruby.
class fleet::role::base {
  class { 'fleet::ground': stage => 'ground' }
  class { 'fleet::seal': stage => 'seal' }
  include fleet::software, fleet::people, fleet::access, fleet::network, fleet::chores, fleet::toolbox
  include fleet::kernel, fleet::secrets
}
