# Proves that every notebook runs. The trials are too short for the answers to mean much.
label: smoke
parameters: {rounds: 1, budget: 0}
notebooks:
  00_environment: {rounds: 3, rows: 5000, seconds: 0.03}
  01_insert_strategies: {rows: 2000, log_rows: 300, outgrow: 0.2}
  02_server_tuning: {rows: 1000, seconds: 0.03, kills: 1}
  03_index_and_fk_timing: {rows: 3000}
  04_blob_width: {rows: 1000, megabytes: 0.3, seconds: 0.02}
  05_selectivity_and_sk_lookups: {rows: 26_000, clients: 2, seconds: 0.05, warm_seconds: 0.5}
  06_single_row_operations: {rows: 500, seconds: 0.03}
  07_write_concurrency: {tables: 2, table_rows: 1000, clients: [1, 2, 4, 8, 16], seconds: 0.1, soak_seconds: 1}
  08_parallel_load_and_partitions: {rows: 2000, pool_gb: 1, seconds: 0.02}
  09_mass_update: {rows: 1000, percents: [1, 100]}
  10_create_table_rate: {tables: 8, many_tables: 16}
  11_stored_function_in_where: {rows: 1600, seconds: 0.02}
  12_your_own_sql: {seconds: 0.05}
  13_two_servers: {rows: 2000, clients: 2, seconds: 0.05}
  14_your_workload: {seconds: 0.05, clients: 2}
  15_index_advice: {max_indexes: 1}
  16_import_plan: {rows: 2000}
  17_alter_rehearsal: {rows: 2000}
