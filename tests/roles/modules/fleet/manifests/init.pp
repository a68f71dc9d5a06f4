# A role for every host, made of the types that ragent has natively.
class fleet {
  class { 'fleet::ground': stage => 'ground' }
  class { 'fleet::seal': stage => 'seal' }
  include fleet::software, fleet::people, fleet::access, fleet::network, fleet::chores, fleet::toolbox
}
