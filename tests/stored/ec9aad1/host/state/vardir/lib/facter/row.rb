# frozen_string_literal: true

Facter.add(:row) { setcode { ENV['ROW'] } }
