# Shaped like an Ed25519 public key, and good for nothing.
function fleet::key(String $seed) >> String {
  "AAAAC3NzaC1lZDI1NTE5AAAAI${sha256($seed)[0, 43]}"
}
