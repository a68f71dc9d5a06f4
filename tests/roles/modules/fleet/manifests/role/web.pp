class fleet::role::web {
  include fleet::role::base, fleet::sites, fleet::balancer
}
