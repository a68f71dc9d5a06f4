Facter.add(:row) { setcode { ENV['ROW'] } }
