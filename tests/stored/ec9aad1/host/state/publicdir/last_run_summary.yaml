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
  catalog_application: 0.044290533
  config_retrieval: 0.004253517
  convert_catalog: 0.00062296
  exec: 0.016099745999999998
  fact_generation: 0.025795494
  file: 0.000386666
  filebucket: 0.000017636
  plugin_sync: 0.055063279
  schedule: 0.00006018099999999999
  startup_time: 0.003870365
  total: 0.150697039
  transaction_evaluation: 0.030525272
  last_run: 1798599356
changes:
  total: 2
events:
  failure: 1
  success: 2
  total: 3
