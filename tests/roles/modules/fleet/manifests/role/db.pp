class fleet::role::db {
  include fleet::role::base, fleet::database
}
