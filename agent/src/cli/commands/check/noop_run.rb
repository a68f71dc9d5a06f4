# frozen_string_literal: true

# Runs `puppet agent` once in noop, and keeps its facts, catalog and report in a directory.
# The modules below close the ways in which a noop run still changes a host.
require 'json'
require 'puppet'
require 'puppet/configurer'
require 'puppet/util/command_line'
require 'facter'

# A noop run that leaves no trace.
module NoopRun
  REQUEST = JSON.parse($stdin.read.force_encoding('UTF-8'))

  def self.keep(name, content)
    File.binwrite(File.join(REQUEST['directory'], name), content)
  end

  # Puppet takes the checksum of new content for binary data.
  def self.decode_checksum(event)
    return unless event['property'] == 'content'

    decoded = event['desired_value'].to_s.unpack1('m')
    event['desired_value'] = decoded if decoded.match?(/\A\{\w+\}\h+\z/n)
  end

  # A resource with `noop => false` would still be refreshed. Pluginsync's catalog is not the host's.
  module NoExceptions
    def noop?
      catalog.nil? || catalog.host_config? || super
    end
  end

  # Puppet would make its directories and correct their modes.
  module NoDirectories
    def use(*); end
  end

  # Puppet would lock ssldir, refresh the CRLs and renew the certificate.
  module NoEnrolment
    def ensure_client_certificate
      Puppet::SSL::SSLProvider.new.load_context(password: Puppet::X509::CertProvider.new.load_private_key_password)
    end
  end

  # Facter would write, or delete, the facts that have a time to live.
  module NoFactCache
    def resolve_facts(searched)
      [searched, []]
    end

    def cache_facts(_resolved); end
  end

  # Some types, such as sshkey, report a resource under another title than the catalog's.
  module KeptTitles
    def self.declared
      @declared ||= {}
    end

    def to_ral
      super.tap { |made| KeptTitles.declared[made.ref] = ref }
    end
  end

  # The report goes to the directory instead of the server.
  module KeptRun
    def find_facts
      facts = super
      NoopRun.keep('facts.json', JSON.generate(facts.values))
      REQUEST['facts_only'] ? exit!(0) : facts
    end

    def download_plugins(*)
      super unless REQUEST['facts_only']
    end

    def send_report(report)
      statuses = report.resource_statuses.to_h { |ref, it| [KeptTitles.declared.fetch(ref, ref), it.to_data_hash] }
      statuses.each_value { |status| status['events'].each { |event| NoopRun.decode_checksum(event) } }
      kept = { transaction_completed: report.transaction_completed, resource_statuses: statuses }
      NoopRun.keep('report.json', JSON.generate(kept))
    end
  end

  # The server's own bytes, which ragent reads as it reads its own catalog.
  module KeptCatalog
    def post_catalog(*arguments, **options)
      super.tap { |response, _| NoopRun.keep('catalog.json', response.body) }
    end
  end

  Puppet::Type.prepend(NoExceptions)
  Puppet::Settings.prepend(NoDirectories)
  Puppet::SSL::StateMachine.prepend(NoEnrolment)
  Facter::CacheManager.prepend(NoFactCache) if defined?(Facter::CacheManager)
  Puppet::Resource.prepend(KeptTitles)
  Puppet::Configurer.prepend(KeptRun)
  Puppet::HTTP::Service::Compiler.prepend(KeptCatalog)
end

once = %w[--onetime --no-daemonize --no-splay --color=false]
# The `clientnoop` fact must be that of a real run, and no catalog is asked for.
once << '--noop' unless NoopRun::REQUEST['facts_only']
flags = Ragent::PuppetSetup.flags(NoopRun::REQUEST['settings'])
# Plugins must see a plain Puppet, with no trace of ragent.
Object.send(:remove_const, :Ragent)
Puppet::Util::CommandLine.new('puppet', ['agent', *flags, *once]).execute
