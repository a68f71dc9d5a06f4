---
version:
  config: 2
  puppet: 7.23.0
application:
  run_mode: agent
  initial_environment: production
  converged_environment: production
resources:
  changed: 2
  corrective_change: 0
  failed: 1
  failed_to_restart: 0
  out_of_sync: 3
  restarted: 1
  scheduled: 0
  skipped: 1
  total: 13
time:
  catalog_application: 0.135354655
  config_retrieval: 0.047512381
  convert_catalog: 0.000977349
  exec: 0.024152863000000004
  fact_generation: 0.205524957
  file: 0.000449139
  filebucket: 0.000021141
  plugin_sync: 0.530069071
  schedule: 0.000133729
  startup_time: 0.043038615
  total: 1.071654618
  transaction_evaluation: 0.101527756
  last_run: 1798600383
changes:
  total: 2
events:
  failure: 1
  success: 2
  total: 3
