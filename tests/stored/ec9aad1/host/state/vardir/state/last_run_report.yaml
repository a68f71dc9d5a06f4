--- !ruby/object:Puppet::Transaction::Report
host: node.test
time: '2026-12-30T03:13:01.928893600+00:00'
configuration_version: 2
transaction_uuid: b96da270-c5fe-439c-81a8-a4336f7e962c
report_format: 12
puppet_version: 7.23.0
status: failed
transaction_completed: true
noop: false
noop_pending: false
environment: production
corrective_change: false
cached_catalog_status: not_used
logs:
- level: info
  message: Using environment 'production'
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:01.944127553+00:00'
  file:
  line:
- level: info
  message: Retrieving pluginfacts
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:01.946238963+00:00'
  file:
  line:
- level: info
  message: Retrieving plugin
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:02.448785714+00:00'
  file:
  line:
- level: info
  message: Asked for environment 'production' (the default); the server used 'production'
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:02.729320836+00:00'
  file:
  line:
- level: info
  message: Caching catalog for node.test
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:02.779289953+00:00'
  file:
  line:
- level: info
  message: Applying configuration version '2'
  source: Puppet
  tags:
  - info
  time: '2026-12-30T03:13:02.862464360+00:00'
  file:
  line:
- level: notice
  message: mode changed '0644' to '0600'
  source: "/Stage[main]/Main/App/File[/var/local/files/app.conf]/mode"
  tags:
  - notice
  - file
  time: '2026-12-30T03:13:02.908927094+00:00'
  file: "/code/site.pp"
  line: 2
- level: info
  message: Scheduling refresh of Exec[reload]
  source: "/Stage[main]/Main/App/File[/var/local/files/app.conf]"
  tags:
  - info
  - file
  time: '2026-12-30T03:13:02.912188341+00:00'
  file: "/code/site.pp"
  line: 2
- level: notice
  message: Triggered 'refresh' from 1 event
  source: "/Stage[main]/Main/App/Exec[reload]"
  tags:
  - notice
  - exec
  time: '2026-12-30T03:13:02.928170741+00:00'
  file: "/code/site.pp"
  line: 3
- level: err
  message: "change from 'notrun' to ['0'] failed: '/bin/false' returned 1 instead of one of [0]"
  source: "/Stage[main]/Main/Exec[migrate]/returns"
  tags:
  - err
  - exec
  time: '2026-12-30T03:13:02.939748277+00:00'
  file: "/code/site.pp"
  line: 6
- level: notice
  message: "Dependency Exec[migrate] has failures: true"
  source: "/Stage[main]/Main/Notify[migrated]"
  tags:
  - notice
  - notify
  time: '2026-12-30T03:13:02.943651142+00:00'
  file: "/code/site.pp"
  line: 7
- level: warning
  message: Skipping because of failed dependencies
  source: "/Stage[main]/Main/Notify[migrated]"
  tags:
  - warning
  - notify
  time: '2026-12-30T03:13:02.943765622+00:00'
  file: "/code/site.pp"
  line: 7
- level: info
  message: Unscheduling all events on Class[Main]
  source: Class[Main]
  tags:
  - info
  - class
  time: '2026-12-30T03:13:02.943978440+00:00'
  file:
  line:
- level: notice
  message: Applied catalog in 0.15 seconds
  source: Puppet
  tags:
  - notice
  time: '2026-12-30T03:13:02.987927994+00:00'
  file:
  line:
metrics:
  resources:
    name: resources
    label: Resources
    values:
    - - total
      - Total
      - 13
    - - skipped
      - Skipped
      - 1
    - - failed
      - Failed
      - 1
    - - failed_to_restart
      - Failed to restart
      - 0
    - - restarted
      - Restarted
      - 1
    - - changed
      - Changed
      - 2
    - - out_of_sync
      - Out of sync
      - 3
    - - scheduled
      - Scheduled
      - 0
    - - corrective_change
      - Corrective change
      - 0
  time:
    name: time
    label: Time
    values:
    - - file
      - File
      - 0.000449139
    - - exec
      - Exec
      - 0.024152863000000004
    - - schedule
      - Schedule
      - 0.000133729
    - - filebucket
      - Filebucket
      - 0.000021141
    - - startup_time
      - Startup time
      - 0.043038615
    - - plugin_sync
      - Plugin sync
      - 0.530069071
    - - fact_generation
      - Fact generation
      - 0.205524957
    - - config_retrieval
      - Config retrieval
      - 0.047512381
    - - convert_catalog
      - Convert catalog
      - 0.000977349
    - - transaction_evaluation
      - Transaction evaluation
      - 0.101527756
    - - catalog_application
      - Catalog application
      - 0.135354655
    - - total
      - Total
      - 1.071654618
  changes:
    name: changes
    label: Changes
    values:
    - - total
      - Total
      - 2
  events:
    name: events
    label: Events
    values:
    - - total
      - Total
      - 3
    - - failure
      - Failure
      - 1
    - - success
      - Success
      - 2
resource_statuses:
  File[/var/local/files/app.conf]:
    title: "/var/local/files/app.conf"
    file: "/code/site.pp"
    line: 2
    resource: File[/var/local/files/app.conf]
    resource_type: File
    provider_used: posix
    containment_path:
    - Stage[main]
    - Main
    - App
    - File[/var/local/files/app.conf]
    evaluation_time: 0.000354308
    tags:
    - file
    time: '2026-12-30T03:13:02.882631304+00:00'
    failed: false
    failed_to_restart: false
    changed: true
    out_of_sync: true
    skipped: false
    change_count: 1
    out_of_sync_count: 1
    events:
    - audited: false
      property: mode
      previous_value: "0644"
      desired_value: "0600"
      historical_value:
      message: mode changed '0644' to '0600'
      name: mode_changed
      status: success
      time: '2026-12-30T03:13:02.911610769+00:00'
      redacted:
      corrective_change: false
    corrective_change: false
  Exec[reload]:
    title: reload
    file: "/code/site.pp"
    line: 3
    resource: Exec[reload]
    resource_type: Exec
    provider_used: posix
    containment_path:
    - Stage[main]
    - Main
    - App
    - Exec[reload]
    evaluation_time: 0.015816202
    tags:
    - exec
    time: '2026-12-30T03:13:02.912292947+00:00'
    failed: false
    failed_to_restart: false
    changed: true
    out_of_sync: true
    skipped: false
    change_count: 1
    out_of_sync_count: 1
    events:
    - audited: false
      property:
      previous_value:
      desired_value:
      historical_value:
      message: Triggered 'refresh' from 1 event
      name: refresh
      status: success
      time: '2026-12-30T03:13:02.928317309+00:00'
      redacted: false
      corrective_change: false
    corrective_change: false
  File[/var/local/files/audited]:
    title: "/var/local/files/audited"
    file: "/code/site.pp"
    line: 4
    resource: File[/var/local/files/audited]
    resource_type: File
    provider_used: posix
    containment_path:
    - Stage[main]
    - Main
    - File[/var/local/files/audited]
    evaluation_time: 0.000055342
    tags:
    - file
    time: '2026-12-30T03:13:02.928652039+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  File[/var/local/files/secret]:
    title: "/var/local/files/secret"
    file: "/code/site.pp"
    line: 5
    resource: File[/var/local/files/secret]
    resource_type: File
    provider_used: posix
    containment_path:
    - Stage[main]
    - Main
    - File[/var/local/files/secret]
    evaluation_time: 0.000039489
    tags:
    - file
    time: '2026-12-30T03:13:02.931090448+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Exec[migrate]:
    title: migrate
    file: "/code/site.pp"
    line: 6
    resource: Exec[migrate]
    resource_type: Exec
    provider_used: posix
    containment_path:
    - Stage[main]
    - Main
    - Exec[migrate]
    evaluation_time: 0.008336661
    tags:
    - exec
    time: '2026-12-30T03:13:02.931188704+00:00'
    failed: true
    failed_to_restart: false
    changed: false
    out_of_sync: true
    skipped: false
    change_count: 0
    out_of_sync_count: 1
    events:
    - audited: false
      property: returns
      previous_value: notrun
      desired_value:
      - "0"
      historical_value:
      message: "change from 'notrun' to ['0'] failed: '/bin/false' returned 1 instead of one of [0]"
      name: executed_command
      status: failure
      time: '2026-12-30T03:13:02.939883720+00:00'
      redacted:
      corrective_change: false
    corrective_change: false
  Notify[migrated]:
    title: migrated
    file: "/code/site.pp"
    line: 7
    resource: Notify[migrated]
    resource_type: Notify
    provider_used:
    containment_path:
    - Stage[main]
    - Main
    - Notify[migrated]
    evaluation_time:
    tags:
    - notify
    time: '2026-12-30T03:13:02.943544332+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: true
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[puppet]:
    title: puppet
    file:
    line:
    resource: Schedule[puppet]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[puppet]
    evaluation_time: 0.000128912
    tags:
    - schedule
    time: '2026-12-30T03:13:02.943995285+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[hourly]:
    title: hourly
    file:
    line:
    resource: Schedule[hourly]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[hourly]
    evaluation_time: 0.000001242
    tags:
    - schedule
    time: '2026-12-30T03:13:02.944226710+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[daily]:
    title: daily
    file:
    line:
    resource: Schedule[daily]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[daily]
    evaluation_time: 0.000000992
    tags:
    - schedule
    time: '2026-12-30T03:13:02.944234532+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[weekly]:
    title: weekly
    file:
    line:
    resource: Schedule[weekly]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[weekly]
    evaluation_time: 0.000000841
    tags:
    - schedule
    time: '2026-12-30T03:13:02.944240982+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[monthly]:
    title: monthly
    file:
    line:
    resource: Schedule[monthly]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[monthly]
    evaluation_time: 0.000000861
    tags:
    - schedule
    time: '2026-12-30T03:13:02.944247331+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Schedule[never]:
    title: never
    file:
    line:
    resource: Schedule[never]
    resource_type: Schedule
    provider_used:
    containment_path:
    - Schedule[never]
    evaluation_time: 0.000000881
    tags:
    - schedule
    time: '2026-12-30T03:13:02.944253040+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
  Filebucket[puppet]:
    title: puppet
    file:
    line:
    resource: Filebucket[puppet]
    resource_type: Filebucket
    provider_used:
    containment_path:
    - Filebucket[puppet]
    evaluation_time: 0.000021141
    tags:
    - filebucket
    time: '2026-12-30T03:13:02.944258808+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
