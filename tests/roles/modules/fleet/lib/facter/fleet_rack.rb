# frozen_string_literal: true

Facter.add(:fleet_rack) do
  setcode { "rack-of-#{Facter.value('networking.hostname')}" }
end
