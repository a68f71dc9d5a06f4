# frozen_string_literal: true

Facter.add(:trial_family) do
  confine kernel: 'Linux'
  setcode { "#{Facter.value(:os)['family']} #{Facter.value('os.release.major')} #{Facter.value(:osfamily)}" }
end

Facter.add(:trial_elsewhere) do
  confine { Facter[:kernel].value == 'windows' }
  setcode { 'wrong' }
end

Facter.add(:trial_structured, type: :aggregate) do
  chunk(:one) { { 'list' => [1, true, :symbol] } }
  chunk(:two) { { 'from' => Facter.value(:trial_family) } }
end

Facter.add(:trial_command) { setcode 'echo printed' }
Facter.add(:trial_raises) { setcode { raise 'no luck' } }
Facter.add(:trial_outweighed) { setcode { 'custom' } }
Facter.add(:kernel) { setcode { 'loses to the core fact' } }

Facter.add(:timezone) do
  has_weight 100
  setcode { 'wins over the core fact' }
end
