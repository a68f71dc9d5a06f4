--- !ruby/object:Puppet::Transaction::Report
host: node.test
time: '2026-12-30T02:55:55.993616393+00:00'
configuration_version: 2
transaction_uuid: aeb107fb-cc50-430f-bf7c-048cc02d24ad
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
  time: '2026-12-30T02:55:55.995704569+00:00'
  file:
  line:
- level: info
  message: Retrieving pluginfacts
  source: Puppet
  tags:
  - info
  time: '2026-12-30T02:55:55.996737531+00:00'
  file:
  line:
- level: info
  message: Retrieving plugin
  source: Puppet
  tags:
  - info
  time: '2026-12-30T02:55:56.049343182+00:00'
  file:
  line:
- level: info
  message: Asked for environment 'production' (the default); the server used 'production'
  source: Puppet
  tags:
  - info
  time: '2026-12-30T02:55:56.081888899+00:00'
  file:
  line:
- level: info
  message: Caching catalog for node.test
  source: Puppet
  tags:
  - info
  time: '2026-12-30T02:55:56.082730795+00:00'
  file:
  line:
- level: info
  message: Applying configuration version '2'
  source: Puppet
  tags:
  - info
  time: '2026-12-30T02:55:56.099596944+00:00'
  file:
  line:
- level: notice
  message: mode changed '0644' to '0600'
  source: "/Stage[main]/Main/App/File[/var/local/files/app.conf]/mode"
  tags:
  - notice
  - file
  time: '2026-12-30T02:55:56.108656633+00:00'
  file: "/code/site.pp"
  line: 2
- level: info
  message: Scheduling refresh of Exec[reload]
  source: "/Stage[main]/Main/App/File[/var/local/files/app.conf]"
  tags:
  - info
  - file
  time: '2026-12-30T02:55:56.109182638+00:00'
  file: "/code/site.pp"
  line: 2
- level: notice
  message: Triggered 'refresh' from 1 event
  source: "/Stage[main]/Main/App/Exec[reload]"
  tags:
  - notice
  - exec
  time: '2026-12-30T02:55:56.121431236+00:00'
  file: "/code/site.pp"
  line: 3
- level: err
  message: "change from 'notrun' to ['0'] failed: '/bin/false' returned 1 instead of one of [0]"
  source: "/Stage[main]/Main/Exec[migrate]/returns"
  tags:
  - err
  - exec
  time: '2026-12-30T02:55:56.128688977+00:00'
  file: "/code/site.pp"
  line: 6
- level: notice
  message: "Dependency Exec[migrate] has failures: true"
  source: "/Stage[main]/Main/Notify[migrated]"
  tags:
  - notice
  - notify
  time: '2026-12-30T02:55:56.129051978+00:00'
  file: "/code/site.pp"
  line: 7
- level: warning
  message: Skipping because of failed dependencies
  source: "/Stage[main]/Main/Notify[migrated]"
  tags:
  - warning
  - notify
  time: '2026-12-30T02:55:56.129069284+00:00'
  file: "/code/site.pp"
  line: 7
- level: info
  message: Unscheduling all events on Class[Main]
  source: Class[Main]
  tags:
  - info
  - class
  time: '2026-12-30T02:55:56.129113160+00:00'
  file:
  line:
- level: notice
  message: Applied catalog in 0.04 seconds
  source: Puppet
  tags:
  - notice
  time: '2026-12-30T02:55:56.143762971+00:00'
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
      - 0.000386666
    - - exec
      - Exec
      - 0.016099745999999998
    - - schedule
      - Schedule
      - 0.00006018099999999999
    - - filebucket
      - Filebucket
      - 0.000017636
    - - startup_time
      - Startup time
      - 0.003870365
    - - plugin_sync
      - Plugin sync
      - 0.055063279
    - - fact_generation
      - Fact generation
      - 0.025795494
    - - config_retrieval
      - Config retrieval
      - 0.004253517
    - - convert_catalog
      - Convert catalog
      - 0.00062296
    - - transaction_evaluation
      - Transaction evaluation
      - 0.030525272
    - - catalog_application
      - Catalog application
      - 0.044290533
    - - total
      - Total
      - 0.150697039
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
    evaluation_time: 0.000280899
    tags:
    - file
    time: '2026-12-30T02:55:56.101362969+00:00'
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
      time: '2026-12-30T02:55:56.108900046+00:00'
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
    evaluation_time: 0.012140927999999999
    tags:
    - exec
    time: '2026-12-30T02:55:56.109250369+00:00'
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
      time: '2026-12-30T02:55:56.121640599+00:00'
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
    evaluation_time: 0.00006735
    tags:
    - file
    time: '2026-12-30T02:55:56.121903771+00:00'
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
    evaluation_time: 0.000038417
    tags:
    - file
    time: '2026-12-30T02:55:56.124414258+00:00'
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
    evaluation_time: 0.003958817999999999
    tags:
    - exec
    time: '2026-12-30T02:55:56.124517051+00:00'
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
      time: '2026-12-30T02:55:56.128822826+00:00'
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
    time: '2026-12-30T02:55:56.129035954+00:00'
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
    evaluation_time: 0.000055253
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129125047+00:00'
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
    evaluation_time: 0.000001863
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129233810+00:00'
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
    evaluation_time: 0.000000762
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129241842+00:00'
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
    evaluation_time: 0.000000791
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129247650+00:00'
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
    evaluation_time: 0.000000781
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129253599+00:00'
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
    evaluation_time: 0.000000731
    tags:
    - schedule
    time: '2026-12-30T02:55:56.129258446+00:00'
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
    evaluation_time: 0.000017636
    tags:
    - filebucket
    time: '2026-12-30T02:55:56.129263484+00:00'
    failed: false
    failed_to_restart: false
    changed: false
    out_of_sync: false
    skipped: false
    change_count: 0
    out_of_sync_count: 0
    events: []
    corrective_change: false
